"""Add and verify a checksum in each stored JSON row, to detect corruption. Rows of results format 1 have none."""

import json
import zlib
from typing import Any


def with_checksum(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"crc": _crc(row)}


def verified(stored: dict[str, Any]) -> dict[str, Any]:
    """The row without its checksum. Raises a ValueError if the checksum does not match."""
    row = {key: value for key, value in stored.items() if key != "crc"}
    if stored.get("crc", _crc(row)) != _crc(row):
        raise ValueError("its checksum is wrong")
    return row


def _crc(row: dict[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(row, sort_keys=True).encode()):08x}"
