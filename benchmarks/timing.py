"""Timing rivals in alternation, and printing the figures as Markdown."""

import statistics
import time


def side_by_side(*rivals, rounds=7):
    """The median seconds of each. They take turns, so a slow spell hits all alike."""
    seconds = [[] for _ in rivals]
    for _ in range(rounds + 1):
        for rival, times in zip(rivals, seconds, strict=True):
            began = time.perf_counter()
            rival()
            times.append(time.perf_counter() - began)
    return [statistics.median(times[1:]) for times in seconds]  # the first round warms up


def table(title, header, rows):
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def milliseconds(seconds):
    return f"{1e3 * seconds:.3g}" if seconds < 1 else f"{1e3 * seconds:,.0f}"
