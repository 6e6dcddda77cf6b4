"""A process that ends while media is still being encoded or synced."""

import signal

from processes import posix_only, run, start, wait_for
from readers import RUN, manifest, points, records

pytestmark = posix_only

VIDEO_AND_SCALARS = """
import numpy as np
logger = sglog.TensorBoardLogger()
scene = np.random.default_rng(0).integers(0, 256, (3, 256, 556), np.uint8)
logger.add_video("clip", np.stack([scene[..., n : n + 256] for n in range(300)]))
for step in range(50):
    logger.add_scalar("loss", step, step)
"""
ENDLESS_VIDEO = """
from sglog.session import exits
from sglog.values.encoders import video
exits._SIGNAL_TIMEOUT_SECONDS = 0.2
video._encode = lambda *arguments: time.sleep(3600)
"""
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)"


def test_sigterm_keeps_a_long_video_and_the_scalars_behind_it():
    assert run(VIDEO_AND_SCALARS + TERMINATE, expect=-signal.SIGTERM).stderr == ""
    assert len(points("loss")) == 50
    assert (RUN / records(kind="video")[0]["path"]).is_file()
    assert manifest()["status"] == "interrupted"


def test_an_endless_video_holds_up_neither_a_checkpoint_nor_sigterm():
    save = "logger.add_checkpoint('tiny', {})\n"
    ended = run(ENDLESS_VIDEO + VIDEO_AND_SCALARS + save + TERMINATE, expect=-signal.SIGTERM)
    assert [record["kind"] for record in records()] == ["scalar"] * 50 + ["checkpoint"]
    assert ended.stderr.count("video 'clip' at global_step 0") == 1
    assert manifest()["status"] == "interrupted"


def test_sigterm_cuts_short_a_close_that_waits_for_a_video():
    close = """
import threading
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGTERM)).start()
logger.close()
"""
    ended = run(ENDLESS_VIDEO + VIDEO_AND_SCALARS + close, expect=-signal.SIGTERM)
    assert len(points("loss")) == 50
    assert "video 'clip'" in ended.stderr
    assert manifest()["status"] != "running"


def test_a_programs_own_handler_is_told_of_the_video_and_gets_its_turn():
    handler = "signal.signal(signal.SIGTERM, lambda *_: os._exit(7))\n"
    ended = run(handler + ENDLESS_VIDEO + VIDEO_AND_SCALARS + TERMINATE, expect=7)
    assert len(points("loss")) == 50
    assert "still being encoded, and lost if the process ends first: video 'clip'" in ended.stderr


def test_sigkill_spares_the_scalars_behind_images_on_a_slow_disk():
    code = """
    import numpy as np
    logger = sglog.TensorBoardLogger()
    fsync = os.fsync
    os.fsync = lambda descriptor: time.sleep(0.02) or fsync(descriptor)
    for step in range(500):
        logger.add_image("picture", np.full((8, 8), step % 256), global_step=step)
        if step % 5 == 0:
            logger.add_scalar("loss", step, step)
    print("ready")
    time.sleep(600)
    """
    with start(code):
        wait_for(lambda: len(points("loss")) == 100)
    images = records(kind="image")
    assert [image["step"] for image in images] == list(range(len(images)))
    assert len(images) < 400  # else the scalars have waited for them
    assert all((RUN / image["path"]).is_file() for image in images)
