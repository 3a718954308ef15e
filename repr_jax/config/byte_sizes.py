"""Sizes in bytes, as a config gives them."""

import re
from decimal import Decimal

_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*((?:[kmg]i?)?)b\s*", re.IGNORECASE)


def parse_byte_size(value: object) -> int | None:
    """Returns the bytes in a string such as "200kB" or "1.5 MiB", or None for any other value."""
    if match := isinstance(value, str) and _SIZE.fullmatch(value):
        return int(Decimal(match[1]) * _PREFIXES[match[2].lower()])
    return None
