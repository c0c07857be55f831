"""Turns the core's JSON form of a result into the dataclasses of `_results`."""

from datetime import datetime, timezone
from itertools import starmap
from operator import itemgetter
from typing import Any

from . import _results


def build(class_name: str, data: Any) -> object:
    """An instance, a list of them, or None."""
    return _convert(getattr(_results, class_name), data)


def _convert(cls: Any, data: Any) -> object:
    if not data:
        return data
    if cls is datetime:
        return _timestamp(data)
    # A list can have an item for each file, so the fields are worked out once for all.
    items = data if isinstance(data, list) else [data]
    for owner, field, inner in _results.NESTED:
        if owner is cls:
            for item in items:
                item[field] = _convert(inner, item[field])
    built = list(starmap(cls, map(itemgetter(*cls.__match_args__), items)))
    return built if isinstance(data, list) else built[0]


def _timestamp(text: str) -> datetime:
    # Before Python 3.11, fromisoformat takes neither "Z" nor nanoseconds.
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{seconds}.{fraction:0<6.6}").replace(tzinfo=timezone.utc)
