"""Formatting of values for messages and tables."""

from rich import filesize


def format_bytes(byte_count: float) -> str:
    """Formats `byte_count` in decimal units, such as "1.4 MB"."""
    return filesize.decimal(round(byte_count))
