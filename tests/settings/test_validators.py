import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepctx.settings import validators
from deepctx.settings.fields import FIELDS
from deepctx.util.errors import UsageError


@pytest.mark.parametrize(
    ("value", "tokens"),
    [
        (200000, 200_000),
        (2e5, 200_000),
        ("200000", 200_000),
        ("200,000", 200_000),
        ("200_000", 200_000),
        ("128k", 131_072),
        (" 128 K ", 131_072),
        ("512K", 524_288),
        ("1.5m", 1_572_864),
        ("1M", 1_048_576),
    ],
)
def test_size_formats_are_parsed(value, tokens):
    assert validators.TOKENS.parse(value) == tokens


@pytest.mark.parametrize(
    "value", [0, -1, 128, True, 0.7, "lots", "1e9", "nan", float("inf"), "1,5m", "200.000", "1G", "9" * 5000, [1000]]
)
def test_invalid_size_is_refused(value):
    with pytest.raises(UsageError, match=r'^here is .{1,60}, but it must be a number of tokens .* "512K"'):
        validators.TOKENS.validate(value, "here")


@pytest.mark.parametrize(
    ("value", "threshold"), [("70%", 0.7), ("100 %", 1.0), ("OFF", "off"), (False, "off"), ("64k", 65_536)]
)
def test_threshold_formats_are_parsed(value, threshold):
    parsed = validators.THRESHOLD.parse(value)
    assert (parsed, type(parsed)) == (threshold, type(threshold))


@pytest.mark.parametrize("value", ["0%", "101%", 0.7, 70, True])
def test_ambiguous_threshold_is_refused(value):
    with pytest.raises(UsageError, match='"70%", or "off"'):
        validators.THRESHOLD.validate(value, "here")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("90s", 90), ("5m", 300), ("1h30m", 5400), ("1H 30M", 5400), (5, 300), ("0.5", 30), ("250ms", 0.25), ("0m", 0)],
)
def test_duration_formats_are_parsed(value, seconds):
    assert validators.DURATION.parse(value) == seconds


@pytest.mark.parametrize("value", ["soon", "1h30", "-5m", "m", "5 months", True, "400d"])
def test_invalid_duration_is_refused(value):
    with pytest.raises(UsageError, match='"1h30m"'):
        validators.DURATION.validate(value, "here")


@given(st.integers(1, 1024), st.sampled_from("kKmM"), st.sampled_from(["", " "]))
def test_k_and_m_are_powers_of_1024(number, unit, separator):
    assert validators.TOKENS.parse(f"{number}{separator}{unit}") == number * (1024 if unit in "kK" else 1024 * 1024)


@given(st.integers(256, 1024**3))
def test_formatted_size_round_trips(tokens):
    assert validators.TOKENS.parse(validators.TOKENS.format(tokens)) == tokens


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 999))
def test_duration_parts_add_up_and_round_trip(hours, minutes, seconds):
    parsed = validators.DURATION.parse(f"{hours}h{minutes}m{seconds}s")
    assert parsed == hours * 3600 + minutes * 60 + seconds
    assert validators.DURATION.parse(validators.DURATION.format(parsed)) == parsed


@given(st.text("0123456789.,_ -%kKmMhsde٣²[:/") | st.text() | st.floats() | st.integers() | st.lists(st.none()))
def test_any_value_is_parsed_or_refused_in_one_line(value):
    for field, validator in FIELDS.items():
        try:
            assert isinstance(validator.format(validator.validate(value, field)), str)
        except UsageError as error:
            assert str(error).startswith(f"{field} is ")
            assert "\n" not in str(error)
