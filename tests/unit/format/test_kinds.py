"""A row in the table of kinds is all that the readers and TensorBoard need for a new kind."""

import csv
import io
import json

import pytest
from readers import RUN, events, records
from tensorboard.plugins.hparams import metadata, plugin_data_pb2

import sglog
from sglog.cli import main
from sglog.format import KINDS, layout
from sglog.format.kinds import Kind
from sglog.values import Encoded
from sglog.writer.tensorboard import summaries

TABLE = json.dumps({"columns": ["a"], "rows": [[7]]}).encode()
SIZE = {"height": 2, "width": 3}
TRIALS = {  # by fallback: the value, the file and its suffix, and the meta that the fallback needs
    "image": ({"area": 0.5}, b"a picture", ".png", SIZE),
    "table": (None, TABLE, ".json", {}),
    "text": ("*words*", None, "", {}),
    "file": (None, b"vertices", ".ply", {}),
}


@pytest.fixture(params=TRIALS)
def fallback(request, monkeypatch):
    value, data, _, _ = TRIALS[request.param]
    kind = Kind("trial_3d", bool(data), type(value) if value else object, fallback=request.param)
    monkeypatch.setitem(KINDS, kind.name, kind)
    return request.param


def log_trial(logger, fallback, step):
    value, data, suffix, meta = TRIALS[fallback]
    encoded = Encoded("trial_3d", value, data, suffix, meta={**meta, "extra": [1]})
    logger._add("add_trial", "x", step, lambda: encoded)


def test_tensorboard_has_an_answer_for_every_kind():
    shown = summaries.RENDERERS.keys()
    assert [kind.name for kind in KINDS.values() if not {kind.name, kind.fallback} & shown] == []
    assert shown <= KINDS.keys()


def test_each_row_holds_what_its_fallback_needs():
    for kind in KINDS.values():
        assert kind.fallback is None or kind.role in ("media", "run"), kind
        assert kind.fallback not in ("image", "table", "file") or kind.has_file, kind
        assert kind.fallback != "text" or kind.value_type is str or kind.as_text, kind


def test_a_new_kind_is_read_shown_and_exported(fallback, logger, capsys, warnings):
    log_trial(logger, fallback, 4)
    logger.close()
    value, data, _, meta = TRIALS[fallback]
    run = sglog.read_run(RUN)
    media = run.media("x")
    assert (run.tags, run.steps("x")) == ({"x": "trial_3d"}, [4])
    assert (media.kind, media.value, media.meta) == ("trial_3d", value, {**meta, "extra": [1]})
    if data:
        assert media.read() == data
        assert layout.is_history(media.file)  # so it is uploaded, restored and set aside
    assert main(["show", str(RUN)]) == 0
    assert "x  trial_3d  1, the last at global_step 4" in capsys.readouterr().out
    assert main(["export", str(RUN), "--kind", "trial_3d"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert row["value"] == (json.dumps(value) if fallback == "image" else value or media.file)
    assert not warnings()


@pytest.mark.parametrize("when", ["live", "backfill"])
def test_tensorboard_shows_a_new_kind_as_its_fallback(fallback, when, logger, warnings):
    logger.add_scalar("before", 1)
    logger.flush()
    (path,) = RUN.glob("events.*")
    before = path.read_bytes()
    log_trial(logger, fallback, 4)
    logger.close()
    if when == "backfill":  # as a lost machine leaves it: the records are ahead, and it was killed
        path.write_bytes(before)
        manifest = json.loads((RUN / "run.json").read_text())
        del manifest["launches"][0]["ended"]
        (RUN / "run.json").write_text(json.dumps(manifest | {"status": "running"}))
        sglog.TensorBoardLogger(resumed=True).close()
    (record,) = records(kind="trial_3d")
    if fallback == "image":
        (shown,) = events().Images("x")
        assert (shown.encoded_image_string, shown.height, shown.width) == (b"a picture", 2, 3)
    else:
        (shown,) = events().Tensors("x")
        expected = {"table": "<td>7</td>", "text": "```\n*words*\n```", "file": record.get("path")}
        assert expected[fallback] in shown.tensor_proto.string_val[0].decode()
    assert (shown.step, shown.wall_time) == (4, record["time"])
    assert not warnings()


def test_hparams_are_labelled_as_tensorboard_labels_them():
    value = summaries.hparams_value({"lr": 0.5})
    content = plugin_data_pb2.HParamsPluginData.FromString(value.metadata.plugin_data.content)
    assert content.session_start_info.hparams["lr"].number_value == 0.5
    assert value.metadata == metadata.create_summary_metadata(content)
    assert value.tag == metadata.SESSION_START_INFO_TAG
