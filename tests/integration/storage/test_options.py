"""`storage_options`: that it reaches the store, and nothing else."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from processes import run
from readers import RUN, files_with
from s3_server import ACCESS_KEY, HAS_MINIO, SECRET_KEY
from samples import execute, sample
from store_contract import LARGE

import sglog

HEADER = "x-amz-server-side-encryption"


@pytest.fixture
def own_login(s3_proxy, closed_url, monkeypatch):
    """Options without which the bucket cannot be reached."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", closed_url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return {"endpoint_url": s3_proxy.url, **keys}


@pytest.mark.skipif(not HAS_MINIO, reason="needs a server that encrypts")
def test_a_bucket_that_demands_encryption(bucket, s3_proxy):
    def refuse(request):
        makes_object = request.method == "PUT" and "partNumber" not in request.query
        is_new = makes_object or "uploads" in request.query
        return is_new and HEADER not in request.headers and (403, "AccessDenied")

    s3_proxy.refuse = refuse
    code = sample("stores.md", "ServerSideEncryption").replace("s3://bucket", bucket.url)
    for _ in range(2):  # the second run copies the first aside
        with execute(code, sglog=sglog)["logger"] as logger:
            logger.add_checkpoint("c", torch.zeros(LARGE // 4))
    heads = [bucket.client.head_object(Bucket=bucket.name, Key=key) for key in bucket.names()]
    assert {head["ServerSideEncryption"] for head in heads} == {"AES256"}
    assert sum(head["ContentLength"] > LARGE // 2 for head in heads) == 2
    assert s3_proxy.turned_away == 0


def test_they_reach_every_reader_but_no_file(bucket, own_login, command, monkeypatch):
    given = {"storage_location": bucket.url, "storage_options": own_login}
    with sglog.TensorBoardLogger(training_params=given, strict=True, **given) as logger:
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", {"logger": logger})
        assert SECRET_KEY not in repr(logger._session_ref.options)
    assert files_with(SECRET_KEY) == []
    url = f"{bucket.url}/experiment"
    assert sglog.read_run(url, storage_options=own_login).last_values == {"x": 1}
    assert "NoCredentialsError" in command("show", url, expect=2).err

    monkeypatch.setenv("SGLOG_STORAGE_OPTIONS", json.dumps(own_login))
    assert "finished" in command("show", url).out
    command("sync", RUN, "--to", f"{bucket.url}/second")
    assert "second/experiment/c.pth" in bucket.names()


def test_a_pickled_logger_takes_them_from_the_environment(bucket, s3_proxy):
    options = {"CacheControl": "no-store"}
    with sglog.TensorBoardLogger(storage_location=bucket.url, storage_options=options) as logger:
        Path("pickle").write_bytes(pickle.dumps(pickle.loads(pickle.dumps(logger))))
    assert b"no-store" not in Path("pickle").read_bytes()
    code = "import pickle; pickle.load(open('pickle', 'rb')).add_scalar('x', 1)"

    assert "Set SGLOG_STORAGE_OPTIONS" in run(code).stderr
    s3_proxy.requests.clear()
    assert not run(code, SGLOG_STORAGE_OPTIONS=json.dumps(options)).stderr
    puts = [request for request in s3_proxy.requests if request.method == "PUT"]
    assert {request.headers["cache-control"] for request in puts} == {"no-store"}
