"""Makes gpuyard the allocator of PyTorch and of CuPy, which then share one pool.

    import gpuyard
    gpuyard.use_in_torch()  # before PyTorch first uses CUDA
    gpuyard.use_in_cupy()

The C library is sought under $GPUYARD_HOME, or else ~/.local. $GPUYARD_CONFIG and the GPUYARD_* variables set it up.
"""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
import threading
import weakref
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import cupy

# These are as in gpuyard.h, which has more to ask query for.
BACKEND, ORDINAL, POOL_WAITS = 1, 2, 13
LIVE_BYTES, PEAK_LIVE_BYTES, RESERVED_BYTES, PEAK_RESERVED_BYTES = 20, 21, 22, 23
_BACKEND_CUDA, _ERROR_OUT_OF_MEMORY, _LEGACY_STREAM = 1, 3, 1

_LIBRARY, _HOOKS = "lib/libgpuyard.so", str(Path(__file__).with_name("hooks.cpp"))
_KEPT_STREAMS = 64


class Error(RuntimeError):
    """A call of the library failed."""


def _home() -> Path:
    return Path(os.environ.get("GPUYARD_HOME", "~/.local")).expanduser().resolve()


def _message(c: ctypes.CDLL) -> str:
    return str(c.gpuyard_last_error(), errors="replace")


def _check(c: ctypes.CDLL, code: int) -> None:
    if code != 0:
        raise Error(_message(c))


@functools.cache
def library() -> ctypes.CDLL:
    """Loads and opens the C library, which stays open until the interpreter has freed its last object."""
    c = ctypes.CDLL(f"{_home()}/{_LIBRARY}")
    c.gpuyard_last_error.restype = c_char_p
    c.gpuyard_used_on.argtypes = [c_int, c_void_p, c_void_p]
    _check(c, c.gpuyard_open(None))
    ctypes.pythonapi.Py_AtExit(c.gpuyard_close)
    return c


def query(what: int, device: int = 0) -> int:
    """Gives a fact or a statistic, such as PEAK_LIVE_BYTES, of a device in the configuration's order."""
    c, value = library(), c_int64()
    _check(c, c.gpuyard_query(device, what, byref(value)))
    return value.value


@functools.cache
def _ordinals() -> list[int]:
    """Gives CUDA's number for each of gpuyard's devices, or -1."""
    devices = range(library().gpuyard_device_count())
    ordinals = [query(ORDINAL, d) if query(BACKEND, d) == _BACKEND_CUDA else -1 for d in devices]
    if max(ordinals) < 0:
        raise Error("gpuyard: the configuration opens no CUDA device; see devctl list")
    return ordinals


def _load_hooks(path: str) -> ctypes.CDLL:
    ordinals, hooks = _ordinals(), ctypes.CDLL(path)
    hooks.set_ordinals((c_int * len(ordinals))(*ordinals), len(ordinals))
    return hooks


def _address(function: ctypes._NamedFuncPointer) -> int | None:
    return ctypes.cast(function, c_void_p).value


def use_in_torch() -> None:
    """Makes PyTorch allocate from gpuyard. The first call on a machine takes some seconds, to compile the hooks."""
    import torch.utils.cpp_extension

    library()
    path = torch.utils.cpp_extension.load(
        "gpuyard_hooks",
        [_HOOKS],
        extra_cflags=["-O2"],
        extra_include_paths=[f"{_home()}/include"],
        extra_ldflags=[shlex.quote(f"{_home()}/{_LIBRARY}")],
        is_python_module=False,
    )
    hooks, pluggable = _load_hooks(path), torch.cuda.memory.CUDAPluggableAllocator(path, "allocate", "release")
    allocator = pluggable.allocator()
    allocator.set_record_stream_fn(_address(hooks.record_stream))
    allocator.set_reset_fn(_address(hooks.empty_cache))
    torch.cuda.memory.change_current_allocator(pluggable)


@functools.cache
def _cupy_hooks() -> ctypes.CDLL:
    library()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-shared", "-fPIC", f"-I{_home()}/include", "-o", f"{folder}/hooks.so"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, _HOOKS, f"{_home()}/{_LIBRARY}"], check=True)
        hooks = _load_hooks(f"{folder}/hooks.so")
    hooks.new_queue.restype = c_void_p
    hooks.new_queue.argtypes = hooks.drop_queue.argtypes = [c_void_p]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_queues))  # so that the streams outlive every array at exit
    return hooks


class _Queue:
    """Allocates on one of CuPy's streams, and keeps that from being destroyed until gpuyard has let go of it."""

    def __init__(self, stream: cupy.cuda.Stream) -> None:
        import cupy

        hooks = _cupy_hooks()
        self.stream, self.handle = stream, hooks.new_queue(stream.ptr)
        self.recorded: weakref.WeakValueDictionary[int, cupy.ndarray] = weakref.WeakValueDictionary()
        functions = _address(hooks.allocate), _address(hooks.release)
        self.malloc = cupy.cuda.CFunctionAllocator(self.handle, *functions, None).malloc


_queues: dict[int, _Queue] = {}  # by stream, oldest first
_queues_lock = threading.RLock()


def _add_queue(stream: cupy.cuda.Stream) -> _Queue:
    """Also lets go of the streams that have no arrays, but for the newest, since that waits for their work."""
    for key, old in list(_queues.items())[:-_KEPT_STREAMS]:
        if not old.recorded and _cupy_hooks().drop_queue(old.handle):
            del _queues[key]
    return _queues.setdefault(stream.ptr, _Queue(stream))


def use_in_cupy() -> None:
    """Makes CuPy allocate from gpuyard."""
    import cupy

    hooks, current_stream = _cupy_hooks(), cupy.cuda.get_current_stream

    def allocate(size: int) -> cupy.cuda.MemoryPointer:
        stream = current_stream()
        with _queues_lock:
            memory = (_queues.get(stream.ptr) or _add_queue(stream)).malloc(size)
        if memory.ptr or size == 0:
            return memory
        full = hooks.last_code() == _ERROR_OUT_OF_MEMORY
        error = cupy.cuda.memory.OutOfMemoryError(size, 0) if full else Error()
        error.args = (_message(library()),)
        raise error

    cupy.cuda.set_allocator(allocate)


def record_stream(array: cupy.ndarray, stream: cupy.cuda.Stream) -> None:
    """Says that another stream than the one that made a CuPy array uses it, as PyTorch's record_stream does."""
    c, whole = library(), array if array.base is None else array.base
    with _queues_lock:
        (_queues.get(stream.ptr) or _add_queue(stream)).recorded[id(whole)] = whole
    _check(c, c.gpuyard_used_on(_ordinals().index(array.device.id), array.data.mem.ptr, stream.ptr or _LEGACY_STREAM))
