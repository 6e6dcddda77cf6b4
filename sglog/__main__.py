"""`python -m sglog`, which is the same as the `sglog` command."""

import sys

from sglog.cli import main

sys.exit(main())
