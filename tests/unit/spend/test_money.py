"""Splitting an amount by weight."""

from hypothesis import given
from hypothesis import strategies as st

from monitor.spend.money import split_by_weight


@given(
    st.integers(0, 10**6),
    st.dictionaries(st.text(), st.integers(1, 50), min_size=1),
    st.integers(0),
)
def test_split_parts_sum_to_the_total_within_one_of_exact(total, weights, rounding_offset):
    parts = split_by_weight(total, weights, rounding_offset)
    assert sum(parts.values()) == total
    assert all(
        abs(parts[key] - total * weight / sum(weights.values())) < 1
        for key, weight in weights.items()
    )
