"""A logger in forks, in spawned processes and as a copy in another process."""

import copy
import pickle
import shutil
from pathlib import Path

import pytest
from processes import posix_only, run, sync
from readers import RUN, manifest, points, wandb_points

import sglog
from sglog.format import layout

pytestmark = pytest.mark.slow


def values(tag):
    return sorted(value for _, value in points(tag))


@posix_only
def test_a_forked_child_logs_and_never_closes_the_run(wandb_server):
    run("""
        logger = sglog.WandbLogger()
        logger.add_scalar("parent", 0)
        if not (child := os.fork()):
            for step in range(50):
                logger.add_scalar("child", step)
            logger.flush()
            logger.close()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        logger.add_scalar("parent", 1)
    """)
    (sent,) = wandb_server.runs
    assert points("child") == wandb_points(sent, "child") == [(n, n) for n in range(50)]
    assert points("parent") == wandb_points(sent, "parent") == [(0, 0), (1, 1)]


@posix_only
def test_a_forked_child_that_exits_or_is_terminated_leaves_the_run_open():
    run("""
        logger = sglog.TensorBoardLogger()
        for end, status in [(sys.exit, 0), (lambda: signal.raise_signal(signal.SIGTERM), 15)]:
            if not (child := os.fork()):
                end()
            assert os.waitpid(child, 0)[1] == status
        assert '"running"' in open("runs/experiment/run.json").read()
        logger.add_scalar("x", 1)
    """)
    assert (points("x"), manifest()["status"]) == ([(0, 1)], "finished")


IN_A_CHILD = """
    def in_a_child(function):
        if not (child := os.fork()):
            try:
                function()
                print("fine", flush=True)
            except Exception as error:
                print(type(error).__name__, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
"""


@posix_only
def test_a_forked_child_is_given_no_weights_of_another_run():
    code = """
    with sglog.TensorBoardLogger() as old:
        old.add_checkpoint("ckpt_latest", {})
        old.add_checkpoint("both", {})
    with sglog.TensorBoardLogger() as logger:
        logger.add_checkpoint("both", {})
        in_a_child(logger.download_remote_ckpt)  # a warm start, which the parent allows too
        logger.download_remote_ckpt()
    with sglog.TensorBoardLogger(resumed=True) as logger:
        in_a_child(logger.download_remote_ckpt)
        in_a_child(lambda: logger.download_remote_ckpt("both"))
        in_a_child(lambda: old.download_remote_ckpt("both"))
        logger.add_checkpoint("ckpt_latest", {})
        in_a_child(logger.download_remote_ckpt)
    """
    missing = "MissingFileError"
    assert run(IN_A_CHILD + code).stdout.split() == ["fine", missing, "fine", missing, "fine"]


@posix_only
@pytest.mark.parametrize("strict", [False, True])
def test_a_forked_child_obeys_strict(strict):
    code = f"""
    logger = sglog.TensorBoardLogger(strict={strict})
    os.mkdir("outside")
    open("outside/run.json", "w").close()
    for in_the_way in (".sglog/inbox", "files"):
        open(f"runs/experiment/{{in_the_way}}", "w").close()
    in_a_child(lambda: logger.add_scalar("x", 1))
    in_a_child(logger.upload)
    in_a_child(lambda: logger.add_file("outside/run.json"))
    """
    result = run(IN_A_CHILD + code)
    assert result.stdout.split() == ["LoggerError" if strict else "fine"] * 3
    assert strict or result.stderr.count("sglog:") == 3


def test_a_strict_copy_raises_if_its_run_was_set_aside():
    with sglog.TensorBoardLogger(strict=True) as logger:
        Path("logger.pickle").write_bytes(pickle.dumps(logger))
    sglog.TensorBoardLogger().close()
    code = "import pickle; pickle.load(open('logger.pickle', 'rb')).add_scalar('x', 1)"
    assert "LoggerError: this logger's run has been set aside" in run(code, expect=1).stderr


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix_only), "spawn"])
def test_dataloader_workers(method):
    run(f"""
        from torch.utils.data import DataLoader, Dataset

        class Data(Dataset):
            def __init__(self, logger): self.logger = logger
            def __len__(self): return 50
            def __getitem__(self, number):
                self.logger.add_scalar("item", number)
                return number

        if __name__ == "__main__":
            data = Data(sglog.TensorBoardLogger())
            list(DataLoader(data, num_workers=2, multiprocessing_context="{method}"))
    """)
    assert (values("item"), len(manifest()["launches"])) == (list(range(50)), 1)


def test_a_spawned_main_rank_logs_through_a_copy(wandb_server):
    run("""
        import multiprocessing

        def train(logger, rank):
            os.environ["RANK"] = str(rank)
            logger.add_scalar("rank", rank)
            logger.add_checkpoint(None, {})
            logger.close()

        if __name__ == "__main__":
            with sglog.WandbLogger() as logger:
                with multiprocessing.get_context("spawn").Pool(2) as pool:
                    pool.starmap(train, [(logger, 0), (logger, 1)])
    """)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "rank") == [(0, 0)]
    assert [name for name in sent.files if name.endswith(".pth")] == ["ckpt_0.pth"]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=posix_only), "spawn"])
def test_a_logger_that_a_child_makes_is_closed_when_the_child_fails(method):
    run(f"""
        import multiprocessing

        def train():
            sglog.TensorBoardLogger().add_scalar("x", 1)
            1 / 0

        if __name__ == "__main__":
            multiprocessing.get_context("{method}").Process(target=train).start()
    """)
    assert (points("x"), manifest()["status"]) == ([(0, 1)], "failed")


def test_copies_stand_for_the_same_run(wandb_server):
    with sglog.WandbLogger() as logger:
        for twin in (copy.copy(logger), copy.deepcopy(logger), pickle.loads(pickle.dumps(logger))):
            twin.add_scalar("x", 1)
            assert twin.run is logger.run
        Path("logger.pickle").write_bytes(pickle.dumps(logger))
    run("import pickle; pickle.load(open('logger.pickle', 'rb')).add_scalar('x', 1)")
    (sent,) = wandb_server.runs
    assert points("x") == wandb_points(sent, "x") == [(step, 1) for step in range(4)]


def test_a_value_logged_after_close_is_kept(logger, warnings):
    logger.close()
    logger.close()
    logger.add_scalar("late", 1)
    logger.add_scalar("late", 2)
    assert ["after close()" in warning for warning in warnings()] == [True]
    for _ in range(2):
        sync(RUN)
    assert points("late") == [(0, 1), (1, 2)]


def test_two_live_loggers_on_one_folder(logger):
    with pytest.raises(sglog.LoggerError, match="in use by another logger in this process"):
        sglog.TensorBoardLogger(resumed=True)
    assert "is in use by process" in run("sglog.TensorBoardLogger()", expect=1).stderr
    assert not (RUN / "previous").exists()


def test_copying_a_live_folder_does_not_unlock_it(logger):
    shutil.copytree(RUN, "backup")
    assert "is in use" in run("sglog.TensorBoardLogger()", expect=1).stderr


@posix_only
def test_a_childs_values_keep_their_place_in_time():
    run("""
        logger = sglog.TensorBoardLogger()
        for step in range(0, 20, 2):
            if not (child := os.fork()):
                logger.add_scalar("x", step, step)
                os._exit(0)
            os.waitpid(child, 0)
            logger.add_scalar("x", step + 1, step + 1)
    """)
    assert points("x") == [(step, step) for step in range(20)]


def test_a_copy_on_the_main_rank_opens_the_run_as_it_was_asked_for(wandb_server):
    sglog.TensorBoardLogger().close()
    logger = sglog.WandbLogger(main_rank=1, training_params={"lr": 1})
    Path("logger.pickle").write_bytes(pickle.dumps(logger))
    for _ in ("fit", "test"):
        run("import pickle; pickle.load(open('logger.pickle', 'rb')).add_scalar('x', 1)", RANK="1")
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.config) == ([(0, 1), (1, 1)], {"lr": 1})
    assert len(list(RUN.glob("previous/*"))) == 1


INBOX = RUN / layout.INBOX


@posix_only
def test_workers_that_ended_leave_no_files_to_poll():
    run(f"""
        logger = sglog.TensorBoardLogger()
        for number in range(100):
            if not (child := os.fork()):
                logger.add_scalar("x", number)
                os._exit(0)
            os.waitpid(child, 0)
        deadline = time.monotonic() + 60
        while os.listdir("{INBOX}") != ["read.json"] or "jsonl" in open("{INBOX}/read.json").read():
            assert time.monotonic() < deadline
            time.sleep(0.05)
    """)
    assert points("x") == [(number, number) for number in range(100)]
