"""Checks of parameter values, with messages that say what is allowed."""

import math
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np


def check_number(
    name: str,
    value: Any,
    interval: str = "[0, inf)",
    *,
    integer: bool = False,
    also: tuple[str | None, ...] = (),
) -> None:
    """Require a number in `interval`, such as "(0, 1]", or one of the values in `also`."""
    if value is None or isinstance(value, str):
        valid = value in also
    elif isinstance(value, _INTEGERS if integer else _NUMBERS) and not isinstance(value, bool):
        low, high = _ends(interval)
        on_edge = (value == low and interval[0] == "[") or (value == high and interval[-1] == "]")
        valid = bool(math.isfinite(value) and (low < value < high or on_edge))
    else:
        valid = False
    if not valid:
        allowed = [f"{'an integer' if integer else 'a number'} in {interval}", *map(repr, also)]
        raise ValueError(f"{name} must be {' or '.join(allowed)}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


@cache
def _ends(interval: str) -> tuple[float, ...]:
    return tuple(map(float, interval[1:-1].split(",")))


_INTEGERS = (int, np.integer)
_NUMBERS = (int, float, np.integer, np.floating)
