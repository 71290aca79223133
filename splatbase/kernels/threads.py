"""Compiling kernels and running them on all cores.

A *worker* takes numbered items from a shared queue until none is left. No result depends on which thread took an item,
so a seed reproduces a run on any number of cores.
"""

import threading
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import intrinsic
from rich.console import Console

from splatbase.caches import cached_njit

# Kernels allocate nothing, so they can do without reference counts, which threads would contend for.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
inline = numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, forceinline=True)
macro = numba.njit(inline="always")  # its scratch arrays lie on its caller's stack
worker = numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)
kernel = cached_njit(**_OPTIONS, nogil=True)

# Numba's fallback thread pool aborts when two threads use it at once.
_one_at_a_time = threading.Lock()


@intrinsic
def take(typing_context: Any, queue: Any) -> Any:
    """The next item's number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = context.make_array(queue)(context, builder, args[0]).data
        return builder.atomic_rmw("add", counter, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(queue), emit


_TASK = ir.FunctionType(ir.IntType(64), [cgutils.intp_t])


@intrinsic
def _as_task(typing_context: Any, function: Any, args: Any) -> Any:
    """The address of a routine that calls `function`, and that of its arguments. The routine returns 1 if it raised."""
    call = typing_context.resolve_function_type(function, tuple(args), {})
    compiled = function.dispatcher.overloads[call.args]
    addresses = types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        stored = cgutils.alloca_once_value(builder, values[1])
        routine = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        routine.linkage = "internal"
        body = ir.IRBuilder(routine.append_basic_block())
        unpacked = cgutils.unpack_tuple(
            body, body.load(body.inttoptr(routine.args[0], stored.type), typ=values[1].type)
        )
        status, _ = context.call_internal_no_propagate(body, compiled.fndesc, call, unpacked)
        body.ret(body.zext(status.is_error, _TASK.return_type))
        return context.make_tuple(
            builder, addresses, [builder.ptrtoint(at, cgutils.intp_t) for at in (routine, stored)]
        )

    return addresses(function, args), emit


@intrinsic
def _call_task(typing_context: Any, routine: Any, args: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), [values[1]])

    return types.int64(types.intp, types.intp), emit


@cached_njit(parallel=True)
def _call_on_threads(threads: int, routine: int, args: int) -> None:
    failures = 0
    for _ in numba.prange(threads):
        failures += _call_task(routine, args)
    if failures:
        raise IndexError("a kernel went out of bounds")


@numba.njit
def on_all_threads(threads: int, work: Any, args: Any) -> None:
    """Calls a `worker` through a pointer: a `prange` round the worker itself would compile it three times."""
    routine, stored_args = _as_task(work, args)
    _call_on_threads(threads, routine, stored_args)


def _start_pool() -> None:
    """On OpenMP, Numba shares torch's threads. Any other pool would fight torch's, which spin between operations."""
    usual, threads = numba.config.THREADING_LAYER_PRIORITY, torch.get_num_threads()
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    try:
        numba.get_num_threads()
    finally:
        numba.config.THREADING_LAYER_PRIORITY = usual
        torch.set_num_threads(threads)  # starting resizes the shared pool


def thread_count() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def run(compiled: Any, *args: Any) -> None:
    """Calls a `kernel` with as many threads as torch uses, and a new queue before `args`."""
    with _one_at_a_time:
        threads = thread_count()
        numba.set_num_threads(threads)
        compiled(threads, (np.zeros(1, np.int64), *args))


class _FirstCompileNotice(event.Listener):
    shown = False

    def on_start(self, started: Any) -> None:
        if not self.shown and started.data["dispatcher"].py_func.__module__.startswith("splatbase."):
            self.shown = True
            Console(stderr=True).print("Compiling the CPU kernels. This takes about half a minute, and only once.")

    def on_end(self, ended: Any) -> None:
        """Numba requires this half of a listener too."""


_start_pool()
event.register("numba:compile", _FirstCompileNotice())
