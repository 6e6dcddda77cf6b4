"""Each option is declared once, and every logger and the manual follow that declaration."""

import inspect
import re
import typing

import jsonargparse
import pytest
from paths import ROOT

import sglog
from sglog.session import OPTIONS, LoggerOptions
from sglog.testing import MemoryLogger

LOGGERS = [sglog.BaseLogger, sglog.TensorBoardLogger, sglog.WandbLogger, sglog.MLflowLogger]


def test_the_signature_lists_every_option():
    parameters = inspect.signature(sglog.TensorBoardLogger).parameters
    assert {name: parameters[name].default for name in OPTIONS} == {
        name: option.default for name, option in OPTIONS.items()
    }


@pytest.mark.parametrize("cls", [*LOGGERS, MemoryLogger])
def test_editors_find_every_option_in_the_annotations(cls):
    hints = typing.get_type_hints(cls.__init__)
    (keywords,) = typing.get_args(hints.get("options") or hints["kwargs"])
    assert keywords.__optional_keys__ >= OPTIONS.keys()


@pytest.mark.parametrize("cls", LOGGERS[1:])
def test_a_config_as_lightning_cli_reads_it_can_give_the_options(cls):
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--logger", type=sglog.BaseLogger)
    config = {"class_path": f"sglog.{cls.__name__}", "init_args": {"keep_last": "2"}}
    assert parser.parse_object({"logger": config}).logger.init_args.keep_last == 2


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_has_hover_help_and_a_row_in_the_manual(name):
    assert re.search(
        rf'(?s)\n    {name}: Annotated(?:(?!: Annotated).)*"""', inspect.getsource(LoggerOptions)
    )
    assert re.search(rf"(?m)^\|[^|]*`{name}`", (ROOT / "docs/configuration.md").read_text("utf-8"))


def test_a_misspelt_option_names_the_class_and_the_nearest_option():
    with pytest.raises(TypeError, match=r"TensorBoardLogger parameter 'keep_lats'.*'keep_last'"):
        sglog.TensorBoardLogger(keep_lats=2)
