import sys

import pytest

from benchmarks.comparisons import measure_time_and_score


@pytest.mark.slow
def test_score_is_mean_over_seeds():
    script = "print('score 1.0'); print('best score 9'); print('score 4.0')"
    assert measure_time_and_score([sys.executable, "-c", script])[1] == 2.5
