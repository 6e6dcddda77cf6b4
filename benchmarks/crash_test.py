"""Kill and resume training runs at random moments, and count what went wrong.

Runs the check of tests/helpers/crash.py at length, against loopback W&B and S3 servers.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

KILLS_A_RUN = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="how many kills (default: 200)")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()

    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/helpers"))
    from crash import Tally, crash_and_compare
    from fault_proxy import FaultProxy
    from s3_server import Bucket, aws_env, running_s3
    from wandb_server import WandbServer

    for name in [name for name in os.environ if name.startswith(("AWS_", "WANDB_"))]:
        del os.environ[name]
    tally, moments, home = Tally(), random.Random(given.seed), Path.cwd()
    while tally.kills < given.rounds:
        with (
            running_s3() as port,
            FaultProxy(port) as proxy,
            WandbServer() as server,
            tempfile.TemporaryDirectory() as folder,
        ):
            os.environ.update(server.env(), WANDB_SILENT="true", **aws_env(proxy.url))
            os.chdir(folder)
            kills = min(KILLS_A_RUN, given.rounds - tally.kills)
            crash_and_compare(kills, moments, server, Bucket(port, "crash"), proxy, tally)
            os.chdir(home)
        print(f"{tally.kills} kills, faults: {tally.faults() or 'none'}", flush=True)
    for name, value in vars(tally).items():
        print(f"{name.replace('_', ' '):32}{value}")
    return 1 if tally.faults() else 0


if __name__ == "__main__":
    sys.exit(main())
