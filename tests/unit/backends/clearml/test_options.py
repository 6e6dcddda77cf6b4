import pickle

import pytest

import sglog
from sglog.backends.clearml import ClearMLBackend


@pytest.mark.parametrize(
    "options", [{"clearml_id": "../other"}, {"clearml_id": ["a"]}, {"tags": [{}]}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        sglog.create_logger("clearml", **options)


def test_a_pickle_has_the_options():
    copy = pickle.loads(pickle.dumps(ClearMLBackend(clearml_id="a1", tags="one")))
    assert copy.options() == {"clearml_id": "a1", "tags": ["one"]}
