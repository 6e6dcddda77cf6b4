"""The published format of a run folder."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from readers import RUN
from small_runs import launch

import sglog


def test_a_moved_folder_resumes_and_reads_with_pandas():
    launch(1)
    shutil.move(RUN, "moved")
    launch(2, checkpoints_dir_path="moved", resumed=True)
    table = pd.concat(pd.read_json(path, lines=True) for path in sorted(Path("moved").glob("rec*")))
    assert table[table.tag == "x"][["step", "value"]].values.tolist() == [[0, 1], [1, 2]]
    assert [Path("moved", path).is_file() for path in table.path.dropna()] == [True, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "damaged"), ('{"format_version": 99, "id": "a", "launches": []}', "Upgrade sglog")],
)
def test_a_manifest_that_cannot_be_resumed(content, message):
    launch(1)
    (RUN / "run.json").write_text(content)
    with pytest.raises(sglog.LoggerError, match=message):
        launch(2, resumed=True)
    launch(3)
    assert next(RUN.glob("previous/*/run.json")).read_text() == content
