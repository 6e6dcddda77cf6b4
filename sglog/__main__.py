import sys

from sglog.cli import main

sys.exit(main())
