"""The table of metric definitions that a W&B run's config holds."""

from hypothesis import given
from hypothesis import strategies as st

from sglog.backends.wandb import metrics

NAMES = st.text("ab./*", min_size=1, max_size=4)
DEFINITIONS = st.builds(
    metrics.Definition,
    st.none() | NAMES,
    st.booleans(),
    st.booleans(),
    st.sets(st.sampled_from(["min", "max", "last"])).map(lambda kinds: tuple(sorted(kinds))),
).filter(lambda definition: definition != metrics.Definition())


@given(st.dictionaries(st.builds(metrics.Name, NAMES, st.booleans()), DEFINITIONS))
def test_a_table_of_definitions_reads_back(table):
    assert metrics.decode(metrics.encode(table)) == table
