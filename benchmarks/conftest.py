"""Each benchmark times zsbench and its peer in one run, and holds their ratio to a target."""

import time

import pytest

from zsbench._utils.concurrency import shorten_spin

shorten_spin()  # As in a run.

RATIOS = []


@pytest.fixture(scope="session")
def timed():
    """Time a peer: its best seconds over some rounds, and its result."""

    def best_of(function, rounds=1):
        seconds = []
        for _ in range(rounds):
            started = time.perf_counter()
            result = function()
            seconds.append(time.perf_counter() - started)
        return min(seconds), result

    return best_of


@pytest.fixture
def speedup(benchmark, request):
    """Record how many times as fast as a peer the benchmarked function was."""

    def over(peer, seconds):
        ours = benchmark.stats.stats.min
        benchmark.extra_info[f"times as fast as {peer}"] = seconds / ours
        RATIOS.append(
            f"{request.node.name}: {ours:.3f} s, {peer} {seconds:.3f} s, ratio {seconds / ours:.1f}"
        )
        return seconds / ours

    return over


@pytest.fixture
def figure(request):
    """Record a measurement that is not a ratio of two timings."""
    return lambda text: RATIOS.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for line in RATIOS:
        terminalreporter.line(line)
