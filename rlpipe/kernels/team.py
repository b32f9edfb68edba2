"""Threads that share a kernel's work.

A job is cut into parts, and each thread takes parts until none is left. The thread that gave the
job takes them too, so it never waits for a helper that is asleep or has no core to run on.
It holds the GIL meanwhile, so there is only one job at a time.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlpipe.kernels.compiler import Kernel, Routine, inlined, instruction, subroutine

_LEAST_WORK = 2**19  # the multiplications in a part. Handing over fewer costs more than it saves
_PATIENCE = 2000  # how often an idle helper looks for work before it sleeps: for about 2 ms

# The words that threads share. Kernels find them by name, since their machine code is cached.
_HELPERS, _SLEEPERS, _PIPE_IN, _PIPE_OUT, _JOB, _ARGUMENTS, _PARTS, _UNTAKEN, _UNDONE = range(9)
_board = np.zeros(9, np.int64)
binding.add_symbol("rlpipe_team", _board.ctypes.data)
os.register_at_fork(after_in_child=lambda: _board.fill(0))

_WORD = ir.IntType(64)
_JOB_TYPE = ir.FunctionType(ir.VoidType(), [_WORD] * 3)  # its arguments' address, part and parts


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Lets kernels use that many threads, with the caller's. An enclosing team stays as it is."""
    if count == 1 or _board[_HELPERS]:
        yield
        return
    _help(False)  # compiles it here, and not in every thread
    _board[_PIPE_OUT], _board[_PIPE_IN] = pipe = os.pipe()
    _board[_HELPERS], _board[_SLEEPERS] = count - 1, 0
    helpers = []
    try:
        for _ in range(count - 1):
            helper = threading.Thread(target=_helper, name="rlpipe-kernels", daemon=True)
            helper.start()
            helpers.append(helper)
        yield
    finally:
        _board[_HELPERS] = 0
        os.write(pipe[1], bytes(count))
        for helper in helpers:
            helper.join()
        for end in pipe:
            os.close(end)


def would_idle(work: int) -> bool:
    """Whether there are helpers, but that many multiplications are too few to share with them."""
    return bool(_board[_HELPERS]) and work < 2 * _LEAST_WORK


def _helper() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are the main thread's
    _help(True)


def job(*examples: Any) -> Callable[[Callable[..., None]], Any]:
    """Marks a function for `share`. It takes arguments typed like these, then `part` and `parts`.

    Its parts must write to different places, and must not raise.
    """
    kinds = types.Tuple(list(map(numba.typeof, examples)))

    def decorate(function: Callable[..., None]) -> Any:
        routine = Routine(function, (*kinds, types.int64, types.int64))
        signature = types.UniTuple(types.int64, 2)(kinds)
        return intrinsic(lambda typing, arguments: (signature, partial(_addresses, routine)))

    return decorate


@inlined
def share(job: Any, arguments: Any, work: int) -> None:
    """Does every part of a job. `work` counts its multiplications."""
    code, stored = job(arguments)
    _run(code, stored, max(1, min(_read(_HELPERS) + 1, work // _LEAST_WORK)))


@inlined
def span(size: int, step: int, part: int, parts: int) -> tuple[int, int]:
    """The start and stop of one part of `range(size)`, which is cut only at multiples of `step`."""
    steps = (size + step - 1) // step
    return steps * part // parts * step, min(steps * (part + 1) // parts * step, size)


@subroutine
def _run(job: int, arguments: int, parts: int) -> None:
    if parts == 1:
        _call(job, arguments, 0, 1)
        return
    _write(_JOB, job)
    _write(_ARGUMENTS, arguments)
    _write(_PARTS, parts)
    _write(_UNDONE, parts - 1)
    _write(_UNTAKEN, parts - 1)
    for _ in range(min(parts - 1, _read(_SLEEPERS))):
        _add(_SLEEPERS, -1)
        _write_byte(_read(_PIPE_IN))
    _call(job, arguments, 0, parts)  # always the same part, whose data is in this core's cache
    _take_parts()
    while _read(_UNDONE):
        _give_way()


@inlined
def _take_parts() -> bool:
    """Does parts until all are taken, and says whether it got any."""
    got_one, untaken = False, _read(_UNTAKEN)
    while untaken:
        if _replace(_UNTAKEN, untaken, untaken - 1):  # now the job stays until this part is done
            _call(_read(_JOB), _read(_ARGUMENTS), _read(_PARTS) - untaken, _read(_PARTS))
            _add(_UNDONE, -1)
            got_one = True
        untaken = _read(_UNTAKEN)
    return got_one


def _help_until_dismissed(is_helper: bool) -> None:
    idle = 0
    while is_helper and _read(_HELPERS):
        idle = 0 if _take_parts() else idle + 1
        _give_way()
        if idle == _PATIENCE:
            _add(_SLEEPERS, 1)
            _await_byte(_read(_PIPE_OUT))
            idle = 0


_help = Kernel(_help_until_dismissed, nogil=True)


def _word(builder: Any, index: Any) -> Any:
    module = builder.module
    board = module.globals.get("rlpipe_team") or ir.GlobalVariable(module, _WORD, "rlpipe_team")
    return builder.gep(board, [index])


def _libc(builder: Any, name: str, *arguments: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _move_byte(builder: Any, name: str, pipe: Any) -> None:
    byte = cgutils.alloca_once_value(builder, ir.IntType(8)(0))
    _libc(builder, name, builder.trunc(pipe, ir.IntType(32)), byte, _WORD(1))


_write_byte = instruction(types.none)(lambda builder, pipe: _move_byte(builder, "write", pipe))
_await_byte = instruction(types.none)(lambda builder, pipe: _move_byte(builder, "read", pipe))
_give_way = instruction(types.none)(lambda builder: _libc(builder, "sched_yield"))


@instruction(types.int64)
def _read(builder: Any, index: Any) -> Any:
    return builder.load_atomic(_word(builder, index), "seq_cst", 8)


@instruction(types.none)
def _write(builder: Any, index: Any, value: Any) -> None:
    builder.atomic_rmw("xchg", _word(builder, index), value, "seq_cst")


@instruction(types.none)
def _add(builder: Any, index: Any, value: Any) -> None:
    builder.atomic_rmw("add", _word(builder, index), value, "seq_cst")


@instruction(types.boolean)
def _replace(builder: Any, index: Any, old: Any, new: Any) -> Any:
    """Writes `new` if the word still holds `old`, and says whether it did."""
    return builder.extract_value(builder.cmpxchg(_word(builder, index), old, new, "seq_cst"), 1)


@instruction(types.none)
def _call(builder: Any, job: Any, *arguments: Any) -> None:
    builder.call(builder.inttoptr(job, _JOB_TYPE.as_pointer()), arguments)


def _addresses(routine: Routine, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of a function of `_JOB_TYPE` that calls `routine`, and of the arguments, put on the stack."""
    stored = cgutils.alloca_once_value(builder, values[0])
    code = ir.Function(builder.module, _JOB_TYPE, builder.module.get_unique_name("job"))
    code.linkage = "internal"
    inside, (address, *part) = ir.IRBuilder(code.append_basic_block()), code.args
    arguments = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(address, stored.type)))
    routine.emit_call(context, inside, [*arguments, *part])
    inside.ret_void()
    return cgutils.pack_array(builder, [builder.ptrtoint(each, _WORD) for each in (code, stored)])
