"""Damage to a checkpoint's file is found by its contents."""

import pickle
from pathlib import Path

import pytest
import torch
from stored_runs import DAMAGES, damage

from sglog.checkpoints.integrity import find_damage

PATH = Path("c.pth")


@pytest.mark.parametrize("how", DAMAGES)
def test_damage_is_found(how):
    torch.save(torch.ones(10_000), PATH)
    assert find_damage(PATH, is_torch_file=True) is None
    damage(PATH, how)
    assert find_damage(PATH)


def test_other_formats_pass():
    torch.save(torch.ones(3), PATH, _use_new_zipfile_serialization=False)
    assert find_damage(PATH, is_torch_file=True) is None
    PATH.write_bytes(pickle.dumps(1))
    assert find_damage(PATH, is_torch_file=True) is None
    PATH.write_text("weights")
    assert find_damage(PATH) is None
    assert find_damage(PATH, is_torch_file=True) == "it is not what torch.save writes"


@pytest.mark.skipif(torch.__version__ < "2.6", reason="earlier versions always write checksums")
def test_an_archive_without_checksums_passes():
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.ones(3), PATH)
    finally:
        torch.serialization.set_crc32_options(True)
    assert find_damage(PATH, is_torch_file=True) is None
