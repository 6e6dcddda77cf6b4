"""Run sglog and its peers in turn, and print the ratios of their medians."""

from __future__ import annotations

import argparse
import os
import platform
from importlib.metadata import version


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("AWS_", "WANDB_"))]:
        del os.environ[name]
    os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false")
    # wandb's system monitor would ask a cloud's metadata service which machine this is.
    os.environ.update(WANDB_X_DISABLE_STATS="true", WANDB_X_DISABLE_META="true")

    import calls
    import gpu
    import many_tags
    import models
    import reading
    import scale
    import torch

    works = [calls.scalar, calls.scalars, calls.image, calls.histogram]
    works += [calls.wandb_scalars, calls.wandb_image]
    works += [models.checkpoint, models.watch, models.training]
    works += [scale.start, scale.long_run, many_tags.many_tags, scale.uploads, reading.reading]
    works += [gpu.gpu] if torch.cuda.is_available() else []
    by_name = {work.__name__: work for work in works}

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(by_name)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each (default: 3)")
    given = parser.parse_args()
    if unknown := set(given.names) - by_name.keys():
        parser.error(f"unknown: {', '.join(sorted(unknown))}")

    packages = ("torch", "numpy", "tensorboard", "tensorboardX", "wandb")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    for name in given.names or by_name:
        by_name[name](given.rounds)


if __name__ == "__main__":
    main()
