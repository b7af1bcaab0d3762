"""What one summary says and the next does not."""

import pytest

from deepctx.context.dropped_points import find_dropped_points


@pytest.mark.parametrize(
    ("previous", "current"),
    [
        ("- Negative prices are rejected.", "Checkout rejects a negative price."),
        ("## Goals\n\n```\n", "# Other headings"),
        ("1. Edit `cart.py`.", "- [x] We edited src/cart.py"),
        ("- 价格不能为负数。", "注意价格不能为负数"),
    ],
)
def test_a_reworded_point_is_kept(previous, current):
    assert find_dropped_points(previous, current) == ()


@pytest.mark.parametrize(
    ("previous", "current", "expected"),
    [
        ("- Negative prices are rejected.", "Prices are cents.", "Negative prices are rejected."),
        ("Totals use cents. Refunds need approval.", "Totals use cents.", "Refunds need approval."),
        ("- The server listens on port 8443", "The server listens on a port", "The server listens on port 8443"),
        ("- Totals come from `get_total`", "Totals come from a helper", "Totals come from `get_total`"),
        ("价格不能为负数。测试已经通过。", "测试已经通过。", "价格不能为负数。"),
    ],
)
def test_a_missing_sentence_number_or_identifier_is_reported(previous, current, expected):
    assert find_dropped_points(previous, current) == (expected,)
