"""Runs a piece of work on a library's own allocator and on gpuyard, and compares the bits, the time and the memory.

python3 compare.py train|stencil
"""

import importlib
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass

ALLOCATORS = ("own", "gpuyard")


@dataclass
class Outcome:
    digest: str
    peak_reserved_bytes: int


# A module's work is told whether to use gpuyard. It yields the seconds that each of its rounds took for a step.
Work = Callable[[bool], Generator[float, None, Outcome]]


def _serve(work: Work, allocator: str) -> None:
    """Does a round for each line of input, and answers with a line of JSON."""
    rounds = work(allocator == "gpuyard")
    next(rounds)  # it includes start-up, so it is not timed and need not wait its turn
    print("0", flush=True)
    for _ in sys.stdin:
        try:
            print(json.dumps(next(rounds)), flush=True)
        except StopIteration as end:
            print(json.dumps(asdict(end.value)), flush=True)
            return


def _answer(child: subprocess.Popen[str]) -> float | Outcome:
    assert child.stdout
    answer = json.loads(child.stdout.readline() or sys.exit("a run failed"))
    return Outcome(**answer) if isinstance(answer, dict) else float(answer)


def _compare(module: str) -> None:
    """Gives each allocator a process. They take turns, so that a drift in the machine's speed touches both alike."""
    children = {
        name: subprocess.Popen(
            [sys.executable, __file__, module, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        for name in ALLOCATORS
    }
    times: dict[str, list[float]] = {name: [] for name in ALLOCATORS}
    outcomes: dict[str, Outcome] = {}
    for child in children.values():
        _answer(child)
    while not outcomes:
        for name, child in children.items():
            print(file=child.stdin, flush=True)
            answer = _answer(child)
            if isinstance(answer, Outcome):
                outcomes[name] = answer
            else:
                times[name].append(answer)
    if any([child.wait() for child in children.values()]):
        sys.exit("a run failed as it ended")

    steps = {name: statistics.median(times[name]) for name in ALLOCATORS}
    print(f"{'allocator':10} {'step':>11} {'peak memory':>12}  digest")
    for name, outcome in outcomes.items():
        print(f"{name:10} {steps[name] * 1e3:8.3f} ms {outcome.peak_reserved_bytes / 2**20:8.0f} MiB  {outcome.digest}")
    print(f"a step on gpuyard takes {steps['gpuyard'] / steps['own']:.3f} times as long")
    if outcomes["own"].digest != outcomes["gpuyard"].digest:
        sys.exit("the results differ")
    print("the results are the same, bit for bit")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train" | "stencil" as module]:
            _compare(module)
        case [module, allocator]:
            _serve(importlib.import_module(module).work, allocator)
        case _:
            sys.exit(__doc__)
