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
from llvmlite import binding
from numba import types
from numba.core import cgutils, codegen, event
from numba.extending import intrinsic

from rlpipe.core.protocols import Array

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

# NUMBA_CPU_FEATURES can name another CPU's, to compile as for that one.
_features = (
    codegen.get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES
)
HAS_AVX512 = "+avx512f" in _features.split(",")

# Kernels have these files' constants, and the order of their named tuples, compiled in.
_SHARED_WITH_KERNELS = ("networks/spec.py", "core/protocols.py", "algorithms/fused.py")

log = logging.getLogger(__name__)


def subroutine(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that only kernels call."""
    returns_view = function.__annotations__["return"] is Array  # which only `_nrt` allows
    compiled = _jit(function, no_cpython_wrapper=True, _nrt=returns_view)
    return cast(Callable[Arguments, Result], compiled)


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that is compiled into the inner loop that calls it."""
    compiled = _jit(function, no_cpython_wrapper=True, forceinline=True)
    return cast(Callable[Arguments, Result], compiled)


def instruction(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Marks a function that emits LLVM instructions, given a builder and a call's arguments.

    `result` is the Numba type that the call gives, or a function from the arguments' types to it.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True
                )
            ]
            return emit(builder, *values) or context.get_dummy_value()

        def typed(context: Any, *kinds: Any) -> Any:
            gives = result if isinstance(result, types.Type) else result(*kinds)
            return gives(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(typed)

    return decorate


class Kernel(Generic[Arguments, Result]):
    """Marks a function that Python calls, always with arguments of the same types.

    It calls the machine code directly, since Numba's type dispatch costs more than acting does.
    """

    # As a slot, `__call__` can be each kernel's own machine code, with no Python in between.
    __slots__ = ("__call__", "_function", "_nogil")
    __call__: Callable[Arguments, Result]

    def __init__(self, function: Callable[Arguments, Result], nogil: bool = False) -> None:
        self._function, self._nogil = function, nogil
        self.__call__ = self._compile_and_call

    def _compile_and_call(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        for routine in _routines:
            routine.load()
        kinds = tuple(map(numba.typeof, arguments))
        self.__call__ = _compile(self._function, kinds, nogil=self._nogil).entry_point
        return self(*arguments, **named)


class Routine:
    """A large function that is compiled and cached once, for all the kernels that call it.

    Numba would compile a subroutine again into each of its callers, and into each of theirs.
    """

    def __init__(self, function: Callable[..., None], kinds: tuple[Any, ...]) -> None:
        self._function, self._kinds = function, kinds
        self._symbol = f"{function.__module__}.{function.__name__}"
        self._compiled: Any = None
        _routines.append(self)

    def load(self) -> None:
        """Makes its symbol known. That must come before a caller is compiled or loaded."""
        if self._compiled is None:
            compiled = _compile(self._function, self._kinds, no_cpython_wrapper=True)
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
            binding.add_symbol(self._symbol, address)
            self._compiled = compiled

    def emit_call(self, context: Any, builder: Any, arguments: list[Any]) -> None:
        kind = context.call_conv.get_function_type(types.none, self._kinds)
        callee = cgutils.get_or_insert_function(builder.module, kind, self._symbol)
        context.call_conv.call_function(builder, callee, types.none, self._kinds, arguments)


_routines: list[Routine] = []


def _compile(function: Callable[..., Any], kinds: tuple[Any, ...], **options: bool) -> Any:
    """Compiles for these types, or loads what was compiled before."""
    folder = _cache_folder(function.__module__)
    dispatcher = _jit(function, **options)
    lock: AbstractContextManager[Any] = nullcontext()
    if folder:
        users_own, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            _config.CACHE_DIR = users_own
        lock = FileLock(folder / "lock")  # of several first runs, one compiles for all
    with lock, event.install_listener("numba:compile", _Announcer()):
        dispatcher.compile(kinds)
    return dispatcher.overloads[kinds]


@cache
def _cache_folder(module: str) -> Path | None:
    """Where a module's kernels are cached, or None if no place is writable.

    Numba misses a change in a callee's file, so the name is a hash of all that they can call.
    """
    package = Path(__file__).parent
    text = b"".join(path.read_bytes() for path in _sources(module))
    digest = hashlib.sha256(text).hexdigest()[:16]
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
    return sorted({*files, *(here.parent / shared for shared in _SHARED_WITH_KERNELS)})


class _Announcer(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _announce()

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _announce() -> None:
    print("Compiling the fused kernels, once for each algorithm...", file=sys.stderr, flush=True)
