"""The subprocess that reads the genai-prices catalog, so that its memory is released afterwards."""

import re
import sys
from calendar import SATURDAY
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from deepctx.providers.base import Prices
from deepctx.providers.pricing import ENTRY_LIFETIME_SECONDS, CatalogEntry, CatalogQuery, PriceSchedule
from deepctx.providers.profiles import HOUR_SECONDS

OPENAI_INPUT_LIMITS = frozendict({400_000: 272_000, 1_050_000: 922_000})  # the rest is reserved for output
DEEPSEEK_OFF_PEAK_HOUR = 12
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.){1,2}(?P<model>[a-z].*)")  # as in "us.anthropic.claude-sonnet-5-6"

type Rate = Decimal | TieredPrices | int


def build_entry(query: CatalogQuery, start_time: float) -> CatalogEntry:
    """Return the window of the queried model, and its prices for the lifetime of an entry."""
    expires_at = start_time + ENTRY_LIFETIME_SECONDS
    try:
        vendor, model = _find_model(query)
    except LookupError:
        return CatalogEntry(query, expires_at)
    window = model.context_window
    if window and (vendor.id == "openai" or "gpt-" in query.model):
        window = OPENAI_INPUT_LIMITS.get(window, window)
    return CatalogEntry(query, expires_at, window, _list_schedules(vendor, model, start_time, expires_at))


def _find_model(query: CatalogQuery) -> tuple[Provider, ModelInfo]:
    """Try the vendor at the URL, the configured provider and the model's maker, then Bedrock for one of its ids."""
    find_model = get_snapshot().find_provider_model
    with suppress(LookupError):
        return find_model(query.model, None, None, query.url)
    with suppress(LookupError):
        return find_model(query.model, None, query.catalog_id or None, None)
    unprefixed_name = query.model.rpartition("/")[2]
    with suppress(LookupError):
        return find_model(unprefixed_name, None, None, None)
    bedrock_id = _BEDROCK_ID.fullmatch(unprefixed_name)
    if bedrock_id is None:
        raise LookupError(query.model)
    with suppress(LookupError):
        return find_model(unprefixed_name, None, "aws", None)
    return find_model(bedrock_id["model"], None, None, None)


def _list_schedules(
    vendor: Provider, model: ModelInfo, start_time: float, end_time: float
) -> tuple[PriceSchedule, ...]:
    schedules = []
    previous_price = None
    for timestamp in range(int(start_time), int(end_time), int(HOUR_SECONDS)):
        moment = datetime.fromtimestamp(timestamp, UTC)
        if vendor.id == "deepseek" and moment.weekday() >= SATURDAY:
            moment = moment.replace(hour=DEEPSEEK_OFF_PEAK_HOUR)  # the catalog cannot express off-peak weekends
        price = model.get_prices(moment)
        if price is not previous_price:
            schedules.append(_build_schedule(price, timestamp))
            previous_price = price
    return tuple(schedules)


def _build_schedule(price: ModelPrice, starts_at: float) -> PriceSchedule:
    fields = vars(price)
    input_rate = fields.get("input_mtok")
    if input_rate is None:
        return PriceSchedule(starts_at)
    rates = (
        input_rate,
        fields.get("output_mtok") or 0,
        fields.get("cache_read_mtok") or input_rate,
        fields.get("cache_write_mtok") or input_rate,
    )
    base_prices = Prices(*map(_get_base_rate, rates))
    if not isinstance(input_rate, TieredPrices):
        return PriceSchedule(starts_at, base_prices)
    return PriceSchedule(starts_at, base_prices, input_rate.tiers[0].start, Prices(*map(_get_long_context_rate, rates)))


def _get_base_rate(rate: Rate) -> float:
    return float(rate.base if isinstance(rate, TieredPrices) else rate)


def _get_long_context_rate(rate: Rate) -> float:
    return float(rate.tiers[0].price if isinstance(rate, TieredPrices) else rate)


def main() -> None:
    """Read a query and a start time as JSON from standard input, and write the entry to standard output."""
    query, start_time = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[CatalogQuery, float])
    sys.stdout.buffer.write(msgspec.json.encode(build_entry(query, start_time)))


if __name__ == "__main__":
    main()
