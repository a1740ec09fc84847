"""Whole-number division that rounds up, for numbers or arrays."""

from typing import Any


def ceil_div(count: Any, size: Any) -> Any:
    """How many groups of `size` hold `count`."""
    return -(-count // size)


def round_up(count: int, multiple: int = 4) -> int:
    """The least multiple of `multiple` from `count` up."""
    return ceil_div(count, multiple) * multiple
