"""How kernels are compiled, and cached on disk."""

import hashlib
import logging
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
from filelock import FileLock
from numba.core import event

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_config: Any = numba.config  # its attributes are made at import
_jit: Any = partial(
    numba.njit,
    # Sums may be reordered, to vectorise. Full fastmath would assume that NaN never occurs.
    fastmath={"reassoc", "contract"},
    error_model="numpy",
    no_cfunc_wrapper=True,
    _nrt=False,  # kernels allocate nothing, so views need no reference counts
)

log = logging.getLogger(__name__)


def subroutine(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that only kernels call. It may return a view, which `_nrt` allows."""
    return cast(Callable[Arguments, Result], _jit(function, no_cpython_wrapper=True, _nrt=True))


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that is compiled into the inner loop that calls it."""
    compiled = _jit(function, no_cpython_wrapper=True, forceinline=True)
    return cast(Callable[Arguments, Result], compiled)


class Kernel(Generic[Arguments, Result]):
    """Marks a function that Python calls, always with arguments of the same types."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function
        self._compiled: Callable[..., Result] | None = None

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        if self._compiled is None:
            self._compiled = _compile(self._function, tuple(map(numba.typeof, arguments)))
        return self._compiled(*arguments)


def _compile(function: Callable[..., Any], types: tuple[Any, ...]) -> Any:
    """Compiles for these types, and returns the machine code's own entry point.

    That skips Numba's type dispatch, which costs more than acting does.
    """
    folder = _cache_folder(function.__module__)
    dispatcher = _jit(function)
    lock: AbstractContextManager[Any] = nullcontext()
    if folder:
        users_own, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            _config.CACHE_DIR = users_own
        lock = FileLock(folder / "lock")  # of several first runs, one compiles for all
    with lock, event.install_listener("numba:compile", _Announcer()):
        return dispatcher.compile(types)


@cache
def _cache_folder(module: str) -> Path | None:
    """Where a module's kernels are cached, or None if no place is writable.

    Numba misses a change in a callee's file, so the name is a hash of all that they can call.
    """
    package = Path(__file__).parent
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in _sources(module))).hexdigest()[
        :16
    ]
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    for parent in filter(None, (_config.CACHE_DIR, package / "__pycache__", user_cache)):
        with suppress(OSError, RuntimeError):  # the second if the user has no home
            folder = Path(parent, "rlpipe", digest).expanduser()
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    log.warning("Compiled kernels cannot be cached. Set NUMBA_CACHE_DIR to a writable folder.")
    return None


def _sources(name: str) -> list[Path]:
    """The files of this package, of the named module's folder, and of rlpipe modules it imports."""
    module, here = sys.modules[name], Path(__file__).parent
    imported = [value for value in vars(module).values() if isinstance(value, ModuleType)]
    ours = [module, *(other for other in imported if other.__name__.startswith("rlpipe."))]
    folders = {here, *(Path(str(own.__file__)).parent for own in ours)}
    files = {path for folder in folders for path in folder.glob("*.py")}
    return sorted({*files, here.parent / "networks" / "spec.py"})  # which has Adam's constants


class _Announcer(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _announce()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _announce() -> None:
    print("Compiling the fused kernels, once for each algorithm...", file=sys.stderr, flush=True)
