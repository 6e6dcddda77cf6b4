"""The tests that need an environment of their own: trainers, MLflow, other Pythons, installing.

`nox` runs all of them, and `nox -s lightning -- -k spawn` passes arguments on to pytest.
"""

import shutil
import tempfile
from pathlib import Path

import nox

nox.options.reuse_venv = "yes"

TORCH = "torch==2.13.0"
# Slow test files, which the runs on other versions leave out to keep CI short.
SLOW = ("concurrency", "crash", "examples", "outages", "storage", "sync_to", "wandb_server")
SLOW_FOR_NEWEST = ("distributed", "machines", "wandb_charts", "wandb_logins", "wandb_recovery")


def _test(session: nox.Session, *paths: str) -> None:
    session.run("pytest", "-n", "2", *paths, *session.posargs)


def _test_all_but(session: nox.Session, *names: str) -> None:
    _test(session, "tests", *(f"--ignore-glob=*/test_{name}.py" for name in names))


def _install(session: nox.Session, extras: str, *pins: str) -> None:
    session.install("--quiet", "--editable", f".[test,{extras}]", *pins)


@nox.session
def lightning(session: nox.Session) -> None:
    """Lightning, and nequip on top of it."""
    _install(session, "lightning", TORCH, "lightning==2.6.*", "nequip==0.19.*")
    _test(session, "tests/e2e/trainers/test_lightning.py", "tests/e2e/trainers/test_nequip.py")


@nox.session
def huggingface(session: nox.Session) -> None:
    """transformers and Accelerate."""
    _install(session, "transformers,accelerate", TORCH, "transformers==5.*")
    _test(
        session, "tests/e2e/trainers/test_transformers.py", "tests/e2e/trainers/test_accelerate.py"
    )


@nox.session
def catalyst(session: nox.Session) -> None:
    """Catalyst, with the Accelerate of its day."""
    session.install("--quiet", "pip<24.1")  # later ones refuse Catalyst's malformed metadata
    _install(session, "catalyst", TORCH)
    _test(session, "tests/e2e/trainers/test_catalyst.py")


@nox.session
def chemtrain(session: nox.Session) -> None:
    """chemtrain, on JAX."""
    _install(session, "chemtrain", TORCH)
    _test(session, "tests/e2e/trainers/test_chemtrain.py")


@nox.session
def mlflow(session: nox.Session) -> None:
    """MLflow, against its own server."""
    _install(session, "mlflow", TORCH, "mlflow[auth]==3.*")
    session.run(
        "pytest", "tests/integration/with_mlflow", *session.posargs
    )  # one process: one server


@nox.session(venv_backend="micromamba", python="3.10")
def super_gradients(session: nox.Session) -> None:
    """SuperGradients, and the suite on the oldest dependencies that sglog supports."""
    binaries = ["pytorch=2.4.*=cpu*", "torchvision=*=cpu*", "numpy=1.23", "setuptools<80"]
    session.conda_install("--quiet", *binaries, channel="conda-forge")
    oldest = ["numpy==1.23.*", "protobuf==3.20.*", "tensorboard==2.20.*", "wandb==0.25.0"]
    _install(session, "super-gradients", *oldest)
    _test(session, "tests/e2e/trainers/test_super_gradients.py")
    if not session.posargs:
        _test_all_but(session, *SLOW)


@nox.session(venv_backend="micromamba", python="3.13")
def newest(session: nox.Session) -> None:
    """The suite on Python 3.13, without its slowest files."""
    session.conda_install("--quiet", "pytorch=*=cpu*", "jq", channel="conda-forge")
    _install(session, "pandas")
    _test_all_but(session, *SLOW, *SLOW_FOR_NEWEST)


@nox.session
def install(session: nox.Session) -> None:
    """The main job from a wheel, an sdist and a git URL, away from the checkout."""
    session.install("--quiet", TORCH, "build")
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        leftovers = (".?*", "build", "runs", "*.egg-info", "__pycache__")
        shutil.copytree(".", source, ignore=shutil.ignore_patterns(*leftovers))
        git = ["git", "-C", source, "-c", "user.name=nox", "-c", "user.email=nox@example.invalid"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
            session.run(*git, *words, external=True)
        session.run("python", "-m", "build", "--outdir", built, source, silent=True)
        (wheel,), (sdist,) = built.glob("*.whl"), built.glob("*.tar.gz")

        for url in (wheel.as_uri(), sdist.as_uri(), f"git+{source.as_uri()}"):
            session.run("python", "-m", "pip", "uninstall", "--quiet", "--yes", "sglog")
            with session.chdir(tempfile.mkdtemp(dir=scratch)):
                session.install("--quiet", f"sglog[examples] @ {url}")
                shutil.copytree(source / "examples", "examples")
                session.run("python", "examples/train_digits.py")
                session.run(
                    "sglog", "plot", "runs/digits", "--tag", "valid/accuracy", "-o", "a.png"
                )
