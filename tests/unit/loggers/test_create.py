"""Making a logger from a key or a config, as people type them."""

from pathlib import Path

import pytest
from omegaconf import OmegaConf
from processes import run
from readers import manifest, points

import sglog


@sglog.register_logger("memory")
class Memory(sglog.Backend):
    latest = None

    def __init__(self, label="none"):
        self.label, self.seen, self.status = label, [], None
        Memory.latest = self

    def write(self, record):
        self.seen.append((record.kind, record.tag, record.step, record.value))

    def close(self, status):
        self.status = status


@sglog.register_logger("doubling")
class Doubling(sglog.TensorBoardLogger):
    def __init__(self, factor=2, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    @sglog.multi_process_safe
    def add_scalar(self, tag, scalar_value, global_step=None):
        super().add_scalar(tag, self.factor * scalar_value, global_step)


def from_file(content, name="logger.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with sglog.create_logger(sglog.load_config(name)) as logger:
        return logger


def test_base_logger_is_abstract():
    with pytest.raises(TypeError, match="create_backends"):
        sglog.BaseLogger()


@pytest.mark.parametrize(
    "spec",
    [
        "wandb",
        "wandb_sg_logger",
        ["tensorboard", "wandb"],
        {"logger": "WandB"},
        {"Logger ": "wandb "},
        {"sg_logger": "wandb_sg_logger", "sg_logger_params": {"entity": "lab", "project_name": ""}},
        OmegaConf.create(
            {"logger": ["wandb"], "project_name": "p", "wandb": {"tags": ["${logger[0]}"]}}
        ),
    ],
    ids=str,
)
def test_ways_to_ask_for_wandb(spec, wandb_server):
    with sglog.create_logger(spec) as logger:
        assert type(logger) is sglog.WandbLogger
    assert len(wandb_server.runs) == 1


def test_one_key_swaps_the_backend(wandb_server):
    config = {"project_name": "vision", "wandb": {"entity": "lab", "tags": ["baseline"]}}
    sglog.create_logger({"logger": "tensorboard", **config}).close()
    assert wandb_server.runs == []
    sglog.create_logger({"logger": "wandb", **config}).close()
    (sent,) = wandb_server.runs
    assert (sent.project, sent.entity, sent.attrs["tags"]) == ("vision", "lab", ["baseline"])


def test_a_subclass_that_overrides_add_scalar():
    with sglog.create_logger({"logger": "doubling", "doubling": {"factor": 3}}) as logger:
        logger.add_scalar("x", 1)
        logger.add("x", 2)
    assert points("x") == [(0, 3), (1, 6)]


def test_a_registered_backend_gets_its_section_and_the_records():
    config = {"logger": ["tensorboard", "memory"], "memory": {"label": "mine"}}
    with sglog.create_logger(config) as logger:
        logger.add_scalar("x", 1.5, 4)
    backend = Memory.latest
    assert (backend.label, backend.status) == ("mine", "finished")
    assert backend.seen == [("scalar", "x", 4, 1.5)]


def test_an_entry_point_adds_a_key():
    Path("plug.py").write_text("import sglog\nclass Plug(sglog.TensorBoardLogger): pass\n")
    Path("plug-1.dist-info").mkdir()
    Path("plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    Path("plug-1.dist-info/entry_points.txt").write_text("[sglog.loggers]\nplug = plug:Plug\n")
    assert run("print(type(sglog.create_logger('plug')).__name__)").stdout == "Plug\n"


def test_a_key_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="taken"):
        sglog.register_logger("wandb")(Memory)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("logger: wanbd", "Did you mean 'wandb'"),
        ("logger:", "expected a logger's key"),
        ("experiment_nam: x", "Did you mean 'experiment_name'"),
        ("wanbd: {entity: lab}", "Did you mean 'wandb'"),
        ("logger: wandb\nwandb: {entiy: lab}", "Did you mean 'entity'"),
        ("logger: wandb\nwandb: {mode: ofline}", "Did you mean 'offline'"),
        ("logger: wandb\nwandb: {api_server: example}", "api_server: expected a URL"),
        ("logger: wandb\nwandb_id: ../x", "wandb_id: expected none of"),
        ("resumed: maybe", "resumed: expected true or false"),
        ("resumed: true\nresumed: false", "'resumed' is given twice"),
        ("storage_location: gs://bucket", "expected 'local', s3://"),
        ("storage_location: s3", "expected s3://bucket"),
        ("storage_location: runs/experiment/copy", "one inside the other"),
        ("checkpoints_dir_path: s3://bucket", "a URL is a storage_location"),
        ("experiment_name: ../out", "checkpoints_dir_path"),
        ("experiment_name: /tmp/out", "checkpoints_dir_path"),
        ("keep_last: 0", "keep_last: expected a whole number from 1"),
        ("keep_best: 2", "needs best_metric"),
        ("best_mode: maximum", "Did you mean 'max'"),
        ("close_timeout: 1 min", "close_timeout: expected a number"),
        ("logger: [wandb", "logger.yaml cannot be read"),
        ("", "expected settings"),
    ],
)
def test_a_wrong_config_names_its_cause_and_touches_nothing(config, message):
    with pytest.raises((TypeError, ValueError), match=message):
        from_file(config)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('\ufeffresumed: "false"\r\nexperiment_name: 1.10\r\nkeep_last: "2"\r\n', "a.yaml"),
        (
            "resumed: No\nexperiment_name: 1.10 \nkeep_last: None\nwandb:\n".encode("utf-16"),
            "a.yml",
        ),
        ('\ufeff{\r\n\t"resumed": "False", "experiment_name": "1.10"}', "a.json"),
    ],
)
def test_files_as_people_type_them(content, name):
    logger = from_file(content, name)
    assert logger.local_dir() == str(Path("runs/1.10").absolute())
    assert manifest("runs/1.10")["launches"][0]["resumed"] is False


def test_home_is_expanded(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    logger = from_file("checkpoints_dir_path: ~/runs\nstorage_location: ~/store")
    assert logger.local_dir() == str(tmp_path / "home/runs")
    assert (tmp_path / "home/store/experiment/run.json").exists()


def test_s3_in_capitals_with_a_slash(bucket):
    from_file(f"storage_location: S3://{bucket.name}/")
    assert "experiment/run.json" in bucket.names()


def test_a_section_for_a_backend_that_is_not_installed_is_ignored(warnings):
    from_file("clearml: {queue: default}")
    assert "'clearml' names no known backend" in warnings()[0]


def test_an_unused_section_is_not_resolved():
    config = OmegaConf.create({"wandb": {"entity": "${oc.env:ABSENT}", "group": "???"}})
    with sglog.create_logger(config) as logger:
        assert type(logger) is sglog.TensorBoardLogger
