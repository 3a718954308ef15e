from pathlib import Path

import pytest

from examples import repr_from_scratch


def test_example_is_under_150_lines():
    assert len(Path(repr_from_scratch.__file__).read_text().splitlines()) < 150


@pytest.mark.slow
def test_rehearsal_retains_first_task():
    assert repr_from_scratch.run_repr(rehearse=True) == [1.0, 1.0]


@pytest.mark.slow
def test_fine_tuning_forgets_first_task():
    first_reward, second_reward = repr_from_scratch.run_repr(rehearse=False)
    assert first_reward <= 0.25
    assert second_reward == 1.0
