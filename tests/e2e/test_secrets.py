"""Masking in a process of its own: what a script prints, and text that could hang it."""

import subprocess
import sys
from pathlib import Path

from processes import python, script
from readers import RUN, files_with


def test_long_text_does_not_hang():
    """Quadratic work on any of these would take far longer than the limit of the process."""
    code = """
        from sglog._util.secrets.masking import mask_text
        for piece in ["a", " ", "://a:", "key=", "key='", "secret=[", "eyJ-", "sk-", "--key "]:
            mask_text("https://key" + piece * (150_000 // len(piece)))
    """
    subprocess.run([sys.executable, script(code)], check=True, timeout=120)


def test_a_script_that_prints_its_secrets():
    code = """
        config = {"db": {"password": "hush\\\\config"}, "lr": 0.1}
        with sglog.TensorBoardLogger(training_params=config, capture_console=True):
            print("token ......", sys.argv[2], "lr ......", 0.1)
            print(list(config["db"].values()))
            print(os.environ["WANDB_API_KEY"])
            print("Namespace(api_key='hush', pad_token='<pad>')")
            print("hush-", end="", flush=True)
            print("argument")
            raise ValueError(f"cannot log in with {sys.argv[2]}")
    """
    arguments = [script(code), "--hub_token", "hush-argument"]
    result = python(*arguments, expect=1, WANDB_API_KEY="hush-environment")
    assert "hush-argument" in result.stdout
    assert files_with("hush") == []
    lines = Path(RUN, "console.log").read_text("utf-8").splitlines()
    assert lines[:5] == [
        "token ...... *** lr ...... 0.1",
        "['***']",
        "***",
        "Namespace(api_key='***', pad_token='<pad>')",
        "***",
    ]
    assert lines[-1] == "ValueError: cannot log in with ***"
