import json
import pickle
from pathlib import Path

import pytest
from readers import RUN, manifest

import sglog
from sglog.format import DamagedManifestError, Index, IndexSummary, Manifest, layout


@pytest.fixture
def stored():
    sglog.TensorBoardLogger().close()
    return manifest()


def parse(contents):
    return Manifest.parse(json.dumps(contents).encode(), "run.json")


def test_the_keys_of_a_new_run(stored):
    assert " ".join(stored) == (
        "format_version id project_name experiment_name created status launches default_names "
        "settings"
    )
    (launch,) = stored["launches"]
    assert " ".join(launch) == "started status resumed host pid command git versions ended"
    assert " ".join(stored["settings"]) == (
        "storage_location save_checkpoints_remote save_tensorboard_remote save_logs_remote"
    )


def test_keys_of_a_later_release_survive_a_change(stored):
    (launch,) = stored["launches"]
    launch["git"] = {"commit": "abc", "dirty": False}
    for level in (stored, stored["settings"], launch, launch["git"]):
        level.update({"later": {"a": [10**30, None]}, "_original": 1, "\udcff": 2})
    read = parse(stored)
    read.end_launch("failed")
    read.settings.save_logs_remote = False
    read.write(RUN)
    stored["status"], stored["settings"]["save_logs_remote"] = "failed", False
    launch.update(status="failed", ended=read.launches[0].ended)
    assert manifest() == stored
    sglog.TensorBoardLogger(resumed=True).close()
    assert (manifest()["later"], manifest()["launches"][0]) == (stored["later"], launch)


@pytest.mark.parametrize("key", ["status", "ended", "host", "command", "git", "versions"])
def test_a_launchs_details_may_be_missing_or_of_another_type(stored, key):
    stored.update(status="paused", created=7, project_name="\udcff")
    stored["launches"][0][key] = 0.5
    assert not getattr(parse(stored).launches[0], key)
    assert parse(stored).to_json() == stored
    del stored["launches"][0][key], stored["created"], stored["default_names"]
    assert parse(stored).to_json() == stored
    assert parse(stored).status == "paused"


@pytest.mark.parametrize(
    "change",
    [{"id": 1}, {"launches": [{}]}, {"launches": {}}, {"settings": {}}, {"default_names": [1]}],
)
def test_what_is_damage(stored, change):
    with pytest.raises(DamagedManifestError):
        parse(stored | change)


def test_an_unchanged_manifest_is_not_written_again(stored):
    Path(RUN, "run.json").write_text(json.dumps(stored))
    Manifest.read(RUN).write(RUN)
    assert Path(RUN, "run.json").read_text() == json.dumps(stored)


def test_a_pickled_run_holds_its_manifest_as_plain_data(stored):
    data = pickle.dumps(sglog.read_run(RUN))
    assert b"sglog.format" not in data
    assert pickle.loads(data)._manifest == Manifest.read(RUN)


def test_an_index_summary_of_a_later_release_is_used(logger):
    logger.add_scalar("x", float("inf"))
    logger.add_checkpoint(None, {})
    logger.close()
    path, whole = RUN / layout.INDEX, Index.load(RUN)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"later": 1}))
    assert IndexSummary.read(RUN).checkpoints["ckpt_0.pth"]["numbered"]
    assert Index.load(RUN) == whole
