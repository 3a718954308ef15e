import sys

import pytest

from benchmarks.comparisons import format_ratios, measure_step_rate


@pytest.mark.slow
def test_step_rate_excludes_warmup():
    clock = iter([0, 50, 51, 52, 53]).__next__
    script = "for n in range(10**9): print('log line'); print('steps', 1000 + 200 * n, flush=True)"
    assert measure_step_rate([sys.executable, "-c", script], seconds=3, clock=clock) == 200


@pytest.mark.slow
def test_step_rate_early_exit():
    with pytest.raises(SystemExit, match="ended before"):
        measure_step_rate([sys.executable, "-c", "print('steps 1')"], seconds=1)


def test_ratios_pair_trials():
    assert format_ratios([10, 40, 90], [10, 20, 30]) == "2.00 (1.00 to 3.00)"
