"""The tests that need an environment of their own: trainers, MLflow, other Pythons, installing.

`nox` runs all of them, and `nox -s lightning -- -k spawn` passes arguments on to pytest.
"""

import os
import shutil
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"  # it unpacks torch once, for all environments
nox.options.reuse_venv = "yes"

# uv does not read pip's settings, which may point to a CPU build of torch.
if "PIP_FIND_LINKS" in os.environ:
    os.environ.setdefault("UV_FIND_LINKS", os.environ["PIP_FIND_LINKS"])
# uv compiles nothing, so without this each process of a test would compile torch anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

TORCH = "torch==2.13.0"


def _install(session: nox.Session, extras: str, *pins: str) -> None:
    """Install sglog with uv, which `session.install` would not use in a conda environment."""
    uv = ["uv", "pip", "install", "--quiet", "--python", session.virtualenv.location]
    target = f".[test,{extras}]" if extras else ".[test]"
    session.run_install(*uv, "--editable", target, *pins, external=True)


def _test(session: nox.Session, *paths: str) -> None:
    session.run("pytest", "-n", "2", *paths, *session.posargs)


def _test_suite(session: nox.Session, markers: str) -> None:
    """Many of these tests wait on a server, so there are more workers than cores."""
    session.run("pytest", "-n", "4", "-m", markers, *session.posargs)


@nox.session
def lightning(session: nox.Session) -> None:
    """Lightning, and nequip on top of it."""
    _install(session, "lightning", TORCH, "lightning==2.6.*", "nequip==0.19.*")
    _test(session, "tests/e2e/trainers/test_lightning.py", "tests/e2e/trainers/test_nequip.py")


@nox.session
def huggingface(session: nox.Session) -> None:
    """transformers and Accelerate."""
    _install(session, "transformers,accelerate", TORCH, "transformers==5.*", "optuna")
    names = ("transformers", "transformers_by_name", "accelerate")
    _test(session, *(f"tests/e2e/trainers/test_{name}.py" for name in names))


@nox.session
def catalyst(session: nox.Session) -> None:
    """Catalyst, with the Accelerate of its day."""
    _install(session, "", TORCH, "pip<24.1")  # uv and later pips refuse Catalyst's metadata
    session.run_install("python", "-m", "pip", "install", "--quiet", "--editable", ".[catalyst]")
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
    session.run("pytest", "tests/integration/with_mlflow", *session.posargs)  # one server, so no -n


@nox.session
def trackio(session: nox.Session) -> None:
    """Trackio, against its own store and server."""
    _install(session, "trackio", TORCH)
    _test(session, "tests/integration/with_trackio")


@nox.session
def clearml(session: nox.Session) -> None:
    """ClearML's client, offline and against a stand-in for its server."""
    _install(session, "clearml", TORCH)
    _test(session, "tests/integration/with_clearml")


@nox.session
def emulators(session: nox.Session) -> None:
    """Google Cloud Storage and Azure, against their emulators. It needs Node.js for Azurite."""
    _install(session, "gcs,azure", TORCH, "gcp-storage-emulator==2026.7.*")
    node = Path(session.virtualenv.location, "node")
    npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
    session.run_install(*npm, "--prefix", node, "azurite@3.35", external=True)
    env = {"AZURITE_BLOB": str(node / "node_modules/.bin/azurite-blob")}
    session.run("pytest", "-n", "2", "tests/integration/with_emulators", *session.posargs, env=env)


@nox.session(venv_backend="micromamba", python="3.10")
def super_gradients(session: nox.Session) -> None:
    """SuperGradients, and the suite on the oldest dependencies that sglog supports."""
    binaries = ["pytorch=2.4.*=cpu*", "torchvision=*=cpu*", "numpy=1.23", "setuptools<80"]
    session.conda_install("--quiet", *binaries, channel="conda-forge")
    oldest = ["numpy==1.23.*", "protobuf==3.20.*", "tensorboard==2.20.*", "wandb==0.25.0"]
    _install(session, "super-gradients,clearml", *oldest)
    _test(session, "tests/e2e/trainers/test_super_gradients.py")
    if not session.posargs:
        _test_suite(session, "oldest or not slow")


@nox.session(venv_backend="micromamba", python="3.13")
def newest(session: nox.Session) -> None:
    """The suite on Python 3.13, without its slow tests."""
    session.conda_install("--quiet", "pytorch=*=cpu*", "jq", channel="conda-forge")
    _install(session, "pandas")
    _test_suite(session, "not slow")


@nox.session(venv_params=["--seed"])  # with pip, which is what users install with
def install(session: nox.Session) -> None:
    """The main job from a wheel, an sdist and a git URL, away from the checkout."""
    session.install("--quiet", TORCH, "build", "--editable", ".[examples]")  # for the dependencies
    pip = ["python", "-m", "pip", "--quiet"]
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        leftovers = (".?*", "build", "runs", "*.egg-info", "__pycache__")
        shutil.copytree(".", source, ignore=shutil.ignore_patterns(*leftovers))
        git = ["git", "-C", source, "-c", "user.name=nox", "-c", "user.email=nox@example.invalid"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
            session.run(*git, *words, external=True)
        build = ["python", "-m", "build", "--installer", "uv", "--outdir", built, source]
        if session.run(*build, silent=True) is None:  # skipped, under --install-only
            return
        (wheel,), (sdist,) = built.glob("*.whl"), built.glob("*.tar.gz")

        for url in (wheel.as_uri(), sdist.as_uri(), f"git+{source.as_uri()}"):
            session.run(*pip, "uninstall", "--yes", "sglog")
            with session.chdir(tempfile.mkdtemp(dir=scratch)):
                session.run(*pip, "install", f"sglog[examples] @ {url}")
                shutil.copytree(source / "examples", "examples")
                session.run("python", "examples/train_digits.py")
                session.run(
                    "sglog", "plot", "runs/digits", "--tag", "valid/accuracy", "-o", "a.png"
                )
