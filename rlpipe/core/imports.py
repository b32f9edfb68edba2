"""Imports large libraries without the garbage collector, which would scan them again and again."""

import gc
import importlib
import sys


def import_for_good(module: str) -> None:
    """Imports a module, and exempts all that then exists from garbage collection.

    That includes the collections at exit, so it must come before any of a user's code: a file that
    one of their classes holds would not be flushed.
    """
    if module in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
