# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Running contenders in turn, and printing how they compare."""

import random
import statistics
from collections.abc import Callable

Round = Callable[[], float]
Samples = dict[str, list[float]]
UNITS = {"s": 1, "ms": 1e3, "µs": 1e6}


def interleave(contenders: dict[str, Round], rounds: int) -> Samples:
    """Each has one turn in each round, in a new order. A first round is thrown away."""
    samples: Samples = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(rounds + 1):
        for name in shuffler.sample(list(contenders), len(contenders)):
            samples[name].append(contenders[name]())
    return {name: values[1:] for name, values in samples.items()}


def spread(values: list[float], form: str) -> str:
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def show(title: str, unit: str, samples: Samples) -> None:
    """Medians with quartiles. A ratio is to the first contender's time in the same round."""
    base = next(iter(samples.values()))
    print(f"\n{title}: {unit}, and the ratio; {len(base)} rounds")
    for name, values in samples.items():
        times = spread([value * UNITS[unit] for value in values], ".2f")
        ratios = spread([value / first for value, first in zip(values, base)], ".3f")
        print(f"  {name:46}{times:36}{ratios if values is not base else ''}".rstrip(), flush=True)


def show_best(samples: Samples) -> None:
    least = min(next(iter(samples.values())))
    ratios = (f"{name} {min(values) / least:.2f}" for name, values in list(samples.items())[1:])
    print(f"  by their best times: {'; '.join(ratios)}", flush=True)


def compare(title: str, unit: str, rounds: int, contenders: dict[str, Round]) -> None:
    show(title, unit, interleave(contenders, rounds))
