"""Spells the codecs that users give as the native half reads them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

Codec: TypeAlias = Any
"""A name, a configuration, or an object of numcodecs or zarr-python."""

SERIALIZERS = {"vlen-utf8": "string", "vlen-bytes": "bytes"}
IMPLIED = {"bytes": "`dtype`", "transpose": "`order`", "sharding_indexed": "`shards`"}


def compressor_text(compressor: Codec | None) -> str | None:
    if compressor is None or isinstance(compressor, str):
        return compressor
    return _json(_configuration(compressor))


def filter_texts(filters: Iterable[Codec] | None, spelling: str) -> list[str] | None:
    """Without the codec that a type of variable length implies."""
    if filters is None:
        return None
    if isinstance(filters, str | Mapping) or not isinstance(filters, Iterable):
        filters = [filters]
    configurations = map(_configuration, filters)
    return [_json(each) for each in configurations if SERIALIZERS.get(each["id"]) != spelling]


def _configuration(codec: Codec) -> dict[str, Any]:
    """As numcodecs spells it."""
    given: Any = {"name": codec} if isinstance(codec, str) else codec
    if hasattr(codec, "get_config"):
        given = codec.get_config()
    elif hasattr(codec, "to_dict"):
        given = codec.to_dict()
    if isinstance(given, Mapping) and "id" in given:
        return dict(given)
    if not isinstance(given, Mapping) or not isinstance(name := given.get("name"), str):
        raise TypeError(
            f"{codec!r:.80} is not a codec: give a name, a configuration with an `id`, "
            "or one codec of numcodecs or zarr-python"
        )
    name = name.removeprefix("numcodecs.")
    if name in IMPLIED:
        raise ValueError(f"leave out the codec {name!r}: it follows from {IMPLIED[name]}")
    # In Zarr v3 the default is the item size, which numcodecs spells 0.
    defaults = {"elementsize": 0} if name == "shuffle" else {}
    return {**defaults, **given.get("configuration", {}), "id": name}


def _json(configuration: Mapping[str, Any]) -> str:
    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        return np.dtype(value).str  # type: ignore[call-overload]

    return json.dumps(configuration, default=plain)
