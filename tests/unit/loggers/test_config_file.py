"""Config files as people type them."""

from pathlib import Path

import pytest
from readers import manifest
from small_runs import from_file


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
        ("storage_location: nope://bucket", "expected a folder or a URL"),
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
        ("resumed: true\nlogger:\u00a0wandb\nstrict: true", r"at line 2.*Line 2 has .* U\+00A0"),
        ("logger:\u3000wandb", r"expected settings.*Line 1 has .* U\+3000"),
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


def test_a_section_for_a_backend_that_is_not_installed_is_ignored(warnings):
    from_file("elsewhere: {queue: default}")
    assert "'elsewhere' names no known backend" in warnings()[0]
