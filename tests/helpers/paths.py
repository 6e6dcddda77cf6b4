"""The folders of the repository that tests read."""

from pathlib import Path

HELPERS = Path(__file__).parent
FIXTURES = HELPERS.parent / "fixtures"
ROOT = HELPERS.parents[1]
EXAMPLES = ROOT / "examples"
