"""Run sglog and its peers in turn, and print the ratios of their medians."""

from __future__ import annotations

import argparse

from environment import describe_machine, isolate


def main() -> None:
    isolate()

    import calls
    import gpu
    import many_tags
    import models
    import porting
    import reading
    import scale
    import storage
    import torch
    import training
    import vision

    works = [calls.scalar, calls.tensor, calls.scalars, calls.image, calls.histogram, calls.video]
    works += [calls.wandb_scalars, calls.wandb_image, vision.wandb_layers]
    works += [calls.checks]
    works += [models.checkpoint, models.watch, training.training]
    works += [scale.start, scale.long_run, many_tags.many_tags, scale.uploads, reading.reading]
    works += [porting.summary_writer, storage.storage]
    works += [gpu.gpu] if torch.cuda.is_available() else []
    by_name = {work.__name__: work for work in works}

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(by_name)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each (default: 3)")
    given = parser.parse_args()
    if unknown := set(given.names) - by_name.keys():
        parser.error(f"unknown: {', '.join(sorted(unknown))}")

    print(describe_machine())
    for name in given.names or by_name:
        by_name[name](given.rounds)


if __name__ == "__main__":
    main()
