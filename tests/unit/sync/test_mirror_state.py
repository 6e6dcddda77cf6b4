import json

from sglog.format import Position
from sglog.sync.mirror_state import MirrorState, mirror_state_path, read_mirror_state


def test_the_retry_queue_keeps_the_key_that_run_folders_have(tmp_path):
    queue = ((Position(1, 0), Position(1, 40)),)
    state = MirrorState("print", "print", {}, Position(1, 80), retry_queue=queue)
    (path := mirror_state_path(tmp_path, "print")).parent.mkdir(parents=True)
    state.write(tmp_path)
    assert json.loads(path.read_bytes())["postponed"] == [[[1, 0], [1, 40]]]
    assert read_mirror_state(path) == state
