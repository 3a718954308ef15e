import pytest

import repr_jax
from repr_jax.config.resolution import list_config_conditions
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_entries import read_task_entries
from repr_jax.config.usage import is_key_used


@pytest.mark.parametrize("condition", list_config_conditions()["minatar_baselines"])
def test_conditions_take_equal_environment_steps(condition):
    config = repr_jax.get_config(f"minatar_baselines:{condition}")
    keys = ["stm.steps"]
    if config.dual_memory:
        keys.append("ltm.steps")
        if is_key_used("ltm.statistics_steps", flatten_config(config)):
            keys.append("ltm.statistics_steps")
    budgets = [[entry.config[key] for key in keys] for entry in read_task_entries(config)]
    assert list(map(sum, budgets)) == [499_712] * 5
    # Otherwise a phase would round its budget up.
    round_steps = config.stm.pqn.envs * config.stm.pqn.rollout
    assert round_steps == config.ltm.envs * config.ltm.rollout
    assert {steps % round_steps for budget in budgets for steps in budget} == {0}


def test_seaquest_keeps_its_learner_overrides():
    *_, seaquest = read_task_entries(repr_jax.get_config("minatar_baselines"))
    assert (seaquest.id, seaquest.config.stm.pqn.discount) == ("minatar/seaquest", 0.97)
