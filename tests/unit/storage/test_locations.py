import os
import sys
from pathlib import Path

import fsspec
import pytest

import sglog
from sglog.storage import storage_location


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("S3://bucket//a/", "s3://bucket/a"),
        (Path("gs://bucket/a"), "gs://bucket/a"),
        ("abfs://box@account.dfs.core.windows.net/a/", "abfs://box@account.dfs.core.windows.net/a"),
        ("sftp://me@host:22/a@b", "sftp://me@host:22/a@b"),
        ("hdfs:///a", "hdfs:///a"),
        ("file:///mnt/a", os.path.abspath("/mnt/a")),
    ],
)
def test_spellings(given, expected):
    assert storage_location(given) == expected


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("gs://", "expected gs://bucket"),
        ("gss://bucket", "expected a folder or a URL"),
        ("https://host.invalid/a", "expected a folder or a URL"),
        ("simplecache::gs://bucket", "expected a folder or a URL"),
        ("sftp://me:hush@host.invalid/a", "password or a query"),
        ("s3://key:hush/hush@bucket", "password or a query"),
        ("az://box/a?sv=1&sig=hush", "password or a query"),
    ],
)
def test_bad_locations(location, message):
    for use in (sglog.read_run, lambda url: sglog.TensorBoardLogger(storage_location=url)):
        with pytest.raises(ValueError, match=message) as raised:
            use(location)
        assert "hush" not in str(raised.value)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("scheme", "package", "hint"),
    [("gs", "gcsfs", r"\[gcs\]"), ("az", "adlfs", r"\[azure\]"), ("oci", "ocifs", "Install ocifs")],
)
def test_a_missing_package_is_named(scheme, package, hint, monkeypatch):
    if package in sys.modules or scheme in fsspec.registry:
        pytest.skip(f"{package} is in use")
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=hint):
        sglog.TensorBoardLogger(storage_location=f"{scheme}://bucket")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("location", "options", "message"),
    [
        ("s3://bucket", {"ServerSideEncription": "hush"}, "Did you mean 'ServerSideEncryption'"),
        ("s3://bucket", "{hush", "expected a dict or a JSON object"),
        ("s3://bucket", ["hush"], "got a list"),
        ("mount", {"ACL": "hush"}, "takes none"),
    ],
)
def test_bad_options(location, options, message):
    with pytest.raises((TypeError, ValueError), match=f"storage_options.*{message}") as raised:
        sglog.TensorBoardLogger(storage_location=location, storage_options=options)
    assert "hush" not in str(raised.value)
