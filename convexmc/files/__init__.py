"""Reading observations from files and DataFrames, writing tables, and storing solutions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from convexmc.files.atomic import atomic_write
from convexmc.files.storage import load, load_readout, save

if TYPE_CHECKING:
    from convexmc.files.reader import read, read_table
    from convexmc.files.table import Table

__all__ = ["Table", "atomic_write", "load", "load_readout", "read", "read_table", "save"]


def __getattr__(name: str) -> Any:
    # The reader loads pandas, which storing a solution or completing an array does not need.
    if name not in __all__:
        raise AttributeError(f"module 'convexmc.files' has no attribute {name!r}")
    return getattr(import_module("convexmc.files.reader"), name)
