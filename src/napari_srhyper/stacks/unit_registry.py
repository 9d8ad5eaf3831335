"""The pint registry that converts lengths, angles and times."""

from functools import cache
from typing import Any

lazy import pint


@cache
def unit_registry() -> Any:
    """Our own, since pint's shared one is not safe to load from several threads."""
    return pint.UnitRegistry()
