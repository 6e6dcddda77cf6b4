"""A mount that keeps files and no more: no times, permissions, links, locks or fsync."""

import errno
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from processes import posix_only, run
from readers import RUN, manifest, points

import sglog
from sglog.storage import FolderStore, FrozenFile

pytestmark = posix_only


@pytest.fixture(autouse=True, params=[errno.EACCES, errno.ENOTSUP], ids=errno.errorcode.get)
def refusal(request, monkeypatch):
    def refusing(code):
        def refuse(*args, **kwargs):
            raise OSError(code, os.strerror(code))

        return refuse

    for name in ("os.chmod", "os.utime", "os.link", "os.symlink", "fcntl.flock"):
        monkeypatch.setattr(name, refusing(request.param))
    monkeypatch.setattr(os, "fsync", refusing(errno.EINVAL))
    return request.param


def stored(**options):
    return sglog.TensorBoardLogger(storage_location="store", strict=True, **options)


def test_later_launches_keep_each_earlier_checkpoint_once():
    Path("notes.txt").write_text("text")
    for weights in (1, None, None, 2, None):
        with stored() as logger:
            logger.add_file("notes.txt")
            if weights:
                logger.add_checkpoint("c", weights)
    for folder in (RUN, Path("store/experiment")):
        assert sorted(map(torch.load, folder.glob("previous/*/c.pth"))) == [1, 2]
        assert len(list(folder.glob("previous/*/notes.txt"))) == 4


def test_a_new_machine_downloads():
    Path("shards").mkdir()
    Path("shards/a").write_text("a")
    with stored() as logger:
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", 1)
        logger.add_file("shards")
    shutil.rmtree(RUN)
    with stored(resumed=True) as logger:
        assert torch.load(logger.download_remote_ckpt("c")) == 1
        assert Path(logger.download_remote_ckpt("shards"), "a").read_text() == "a"
    assert points("x") == [(0, 1)]


def test_a_late_upload_does_not_pass_for_the_newer_save():
    with stored() as logger:
        logger.add_checkpoint("c", "older")
    older, saved_ns = shutil.copyfile(RUN / "c.pth", "older"), (RUN / "c.pth").stat().st_mtime_ns
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_checkpoint("c", "newer")
    with FrozenFile(Path(older), may_grow=False) as file:
        FolderStore(Path("store/experiment")).put("c.pth", file, saved_ns, lambda count: None)
    with stored(resumed=True) as logger:
        assert torch.load(logger.download_remote_ckpt("c")) == "newer"
    assert torch.load("store/experiment/c.pth") == "newer"


def test_retention_leaves_no_notes_behind():
    with stored(keep_last=1) as logger:
        logger.add_checkpoint(None, 0)
    with stored(keep_last=1, resumed=True) as logger:
        logger.add_checkpoint(None, 1)
    assert {path.name[:6] for path in Path("store").rglob("ckpt_*")} == {"ckpt_1"}


def test_without_locks_a_folder_still_has_one_writer(refusal):
    no_locks = f"""
        import fcntl, pickle
        def refuse(*given): raise OSError({refusal}, "refused")
        fcntl.flock = refuse
    """
    with sglog.TensorBoardLogger() as logger:
        Path("logger.pickle").write_bytes(pickle.dumps(logger))
        Path("copy/.sglog").mkdir(parents=True)
        shutil.copyfile(RUN / ".sglog/lock", "copy/.sglog/lock")
        run(no_locks + """
        pickle.load(open("logger.pickle", "rb")).add_scalar("x", 1)
        try: sglog.TensorBoardLogger()
        except sglog.LoggerError as error: assert "is in use by process" in str(error)
        else: sys.exit("it was not refused")
        sglog.TensorBoardLogger(checkpoints_dir_path="copy")
        os._exit(0)
        """)  # fmt: skip
        assert sglog.read_run(RUN).status == "running"
    assert (points("x"), len(manifest()["launches"])) == ([(0, 1)], 1)
    sglog.TensorBoardLogger(checkpoints_dir_path="copy").close()  # its holder has died
    run(no_locks + "    sglog.TensorBoardLogger()")  # this process lives, but has let go
