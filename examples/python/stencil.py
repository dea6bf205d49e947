"""Diffuses heat over a plate with CuPy, on its own allocator and on gpuyard: python3 compare.py stencil

Each half of the plate has a stream. Every step makes new arrays, and each stream reads an edge of the other's.
"""

import hashlib
import time
from collections.abc import Generator

import cupy

import compare
import gpuyard

ROWS, COLUMNS, ROUNDS, STEPS = 2048, 4096, 20, 20


def advance(half: cupy.ndarray, other: cupy.ndarray) -> cupy.ndarray:
    """Gives a half's next step. The plate is periodic, so the other half lies both above and below."""
    padded = cupy.concatenate([other[-1:], half, other[:1]])
    around = padded[:-2] + padded[2:] + cupy.roll(half, 1, axis=1) + cupy.roll(half, -1, axis=1)
    return half + 0.2 * (around - 4 * half)


def work(on_gpuyard: bool) -> Generator[float, None, compare.Outcome]:
    if on_gpuyard:
        gpuyard.use_in_cupy()
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    halves = []
    for i, stream in enumerate(streams):
        with stream:
            halves.append(cupy.sin(cupy.arange(ROWS * COLUMNS, dtype="float64") * (i + 1)).reshape(ROWS, COLUMNS))
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(STEPS):
            # These waits also make it safe to drop the last step's arrays, which both streams have read.
            for stream, event in zip(streams, [s.record() for s in reversed(streams)], strict=True):
                stream.wait_event(event)
            earlier, halves = halves, []
            for stream, half, other in zip(streams, earlier, reversed(earlier), strict=True):
                with stream:
                    halves.append(advance(half, other))
        cupy.cuda.Device().synchronize()
        yield (time.perf_counter() - start) / STEPS
    digest = hashlib.sha256(b"".join(half.get().tobytes() for half in halves))
    peak = gpuyard.query(gpuyard.PEAK_RESERVED_BYTES) if on_gpuyard else cupy.get_default_memory_pool().total_bytes()
    return compare.Outcome(digest.hexdigest()[:16], peak)
