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
import weakref
from collections import deque
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import cupy

# These are as in gpuyard.h, which has more to ask query for.
BACKEND, ORDINAL, POOL_WAITS = 1, 2, 13
LIVE_BYTES, PEAK_LIVE_BYTES, RESERVED_BYTES, PEAK_RESERVED_BYTES = 20, 21, 22, 23
_BACKEND_CUDA, _ERROR_OUT_OF_MEMORY, _ERROR_NOT_OPEN, _ERROR_FORKED = 1, 3, 2, 7


class Error(RuntimeError):
    """A call of the library failed."""


def _home() -> Path:
    return Path(os.environ.get("GPUYARD_HOME", "~/.local")).expanduser().resolve()


def _check(c: ctypes.CDLL, code: int) -> None:
    if code != 0:
        message = c.gpuyard_last_error().decode(errors="replace")
        raise MemoryError(message) if code == _ERROR_OUT_OF_MEMORY else Error(message)


@functools.cache
def library() -> ctypes.CDLL:
    """Loads and opens the C library, which stays open until the interpreter has freed its last object."""
    c = ctypes.CDLL(str(_home() / "lib/libgpuyard.so"))
    c.gpuyard_last_error.restype = c_char_p
    c.gpuyard_alloc.argtypes = [c_int, c_size_t, c_void_p, c_void_p]
    c.gpuyard_used_on.argtypes = c.gpuyard_free.argtypes = [c_int, c_void_p, c_void_p]
    c.gpuyard_forget_queue.argtypes = [c_int, c_void_p]
    _check(c, c.gpuyard_open(None))
    ctypes.pythonapi.Py_AtExit(c.gpuyard_close)
    return c


def query(what: int, device: int = 0) -> int:
    """Gives a fact or a statistic, such as PEAK_LIVE_BYTES, of a device in the configuration's order."""
    c, value = library(), c_int64()
    _check(c, c.gpuyard_query(device, what, byref(value)))
    return value.value


@functools.cache
def _cuda_devices() -> dict[int, int]:
    """Maps CUDA's number for each open card to gpuyard's."""
    devices = range(library().gpuyard_device_count())
    found = {query(ORDINAL, d): d for d in reversed(devices) if query(BACKEND, d) == _BACKEND_CUDA}
    if not found:
        raise Error("gpuyard: the configuration opens no CUDA device; see devctl list")
    return found


def use_in_torch() -> None:
    """Makes PyTorch allocate from gpuyard. It raises torch.OutOfMemoryError as before.

    Only C++ can throw through PyTorch's hook, so the first call on a machine compiles torch_hooks.cpp.
    """
    import torch.utils.cpp_extension

    devices, home = _cuda_devices(), _home()
    path = torch.utils.cpp_extension.load(
        "gpuyard_torch_hooks",
        [str(Path(__file__).with_name("torch_hooks.cpp"))],
        extra_cflags=["-O2"],
        extra_include_paths=[str(home / "include")],
        extra_ldflags=[shlex.quote(str(home / "lib/libgpuyard.so"))],
        is_python_module=False,
    )
    hooks = ctypes.CDLL(path)
    for ordinal, device in devices.items():
        hooks.add_device(ordinal, device)
    pluggable = torch.cuda.memory.CUDAPluggableAllocator(path, "allocate", "release")
    allocator = pluggable.allocator()
    allocator.set_record_stream_fn(ctypes.cast(hooks.record_stream, c_void_p).value)
    allocator.set_reset_fn(ctypes.cast(hooks.empty_cache, c_void_p).value)
    allocator.set_begin_allocate_to_pool(ctypes.cast(hooks.refuse_capture, c_void_p).value)
    torch.cuda.memory.change_current_allocator(pluggable)


class _Queue:
    """Keeps CuPy from destroying a stream until gpuyard has let go of it."""

    def __init__(self, device: int, stream: cupy.cuda.Stream) -> None:
        self.device, self.stream, c = device, stream, library()
        weakref.finalize(self, lambda: c.gpuyard_forget_queue(device, stream.ptr))


class _CuPyAllocator:
    def __init__(self) -> None:
        import cupy

        self.c, self.devices, self.current_stream = library(), _cuda_devices(), cupy.cuda.get_current_stream
        # A stream is kept while it has memory, or is among the newest, since letting go of one waits for its work.
        self.queues: weakref.WeakValueDictionary[tuple[int, int], _Queue] = weakref.WeakValueDictionary()
        self.newest: deque[_Queue] = deque(maxlen=64)
        self.users: dict[int, list[_Queue]] = {}

    def queue(self, ordinal: int, stream: cupy.cuda.Stream) -> _Queue:
        queue = self.queues.get((ordinal, stream.ptr))
        if queue is None:
            if ordinal not in self.devices:
                raise Error(f"gpuyard: the configuration does not open cuda:{ordinal}")
            queue = self.queues[ordinal, stream.ptr] = _Queue(self.devices[ordinal], stream)
            self.newest.append(queue)
        return queue

    def allocate(self, size: int, ordinal: int) -> int:
        queue, memory = self.queue(ordinal, self.current_stream(ordinal)), c_void_p()
        _check(self.c, self.c.gpuyard_alloc(queue.device, size, queue.stream.ptr, byref(memory)))
        self.users[memory.value or 0] = [queue]
        return memory.value or 0

    def release(self, memory: int, ordinal: int) -> None:
        users = self.users.pop(memory)
        code = self.c.gpuyard_free(users[0].device, memory, users[0].stream.ptr)
        if code not in (_ERROR_NOT_OPEN, _ERROR_FORKED):
            _check(self.c, code)


_cupy_allocator = functools.cache(_CuPyAllocator)


def use_in_cupy() -> None:
    """Makes CuPy allocate from gpuyard. When memory runs out it raises MemoryError."""
    import cupy

    ours = _cupy_allocator()
    cupy.cuda.set_allocator(cupy.cuda.PythonFunctionAllocator(ours.allocate, ours.release).malloc)


def record_stream(array: cupy.ndarray, stream: cupy.cuda.Stream) -> None:
    """Says that another stream than the one that made a CuPy array uses it, as PyTorch's record_stream does."""
    ours, memory = _cupy_allocator(), array.data.mem.ptr
    queue = ours.queue(array.device.id, stream)
    _check(ours.c, ours.c.gpuyard_used_on(queue.device, memory, stream.ptr))
    if memory in ours.users and queue not in ours.users[memory]:
        ours.users[memory].append(queue)
