import fake_envs
import imageio.v2 as imageio
import numpy as np
import pytest

import repr_jax
from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.envs.registry import make_env_factory


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    """A finished smoke run of Breakout."""
    network = {"conv": (), "dense": (8,), "layer_norm": False}
    config = repr_jax.get_config(
        "quickstart:std",
        tasks="minatar/breakout",
        smoke=True,
        stm={"network": network},
        ltm={"network": network},
        eval={"episodes": 16},
    )
    workdir = tmp_path_factory.mktemp("breakout")
    repr_jax.train(config, workdir)
    return workdir


@pytest.mark.slow
def test_evaluate_reproduces_final_returns(workdir):
    expected = repr_jax.load(workdir).results["episode_returns"][-1]
    assert repr_jax.evaluate(workdir)["episode_returns"] == expected


@pytest.mark.slow
def test_evaluate_records_video(workdir):
    repr_jax.evaluate(workdir, video=True, eval={"max_steps": 5})  # Every episode is longer.
    frames = imageio.mimread(workdir / "videos/1-minatar-breakout.mp4")
    assert np.shape(frames) == (5, 320, 320, 3)
    assert (frames[0] != frames[-1]).any()


@pytest.mark.slow
def test_load_agent_without_generator(workdir):
    run = repr_jax.load(workdir)
    assert run.policy(np.zeros((2, 10, 10, 10))).shape == (2,)
    with pytest.raises(repr_jax.UserError, match="no generator"):
        run.generator(1)


def test_evaluate_rejects_other_keys(tmp_path):
    with pytest.raises(repr_jax.UserError, match=r"not eval\.ltm_points"):
        repr_jax.evaluate(tmp_path, eval={"ltm_points": 3})
    with pytest.raises(repr_jax.UserError, match="only the eval"):
        repr_jax.evaluate(tmp_path, seed=1)


def test_atari_renders_full_episode_in_colour(key):
    factory = make_env_factory("atari/breakout", fake_envs.make_shared_config().env)
    policy = fake_envs.ConstantPolicy(1)
    frames = np.array(list(factory.render_episode(policy, key)))
    assert frames.shape[1:] == (210, 160, 3)
    assert (frames[..., 0] != frames[..., 2]).any()
    life_counters = frames[:, 5:15, 96:116]  # The on-screen digit, which counts from 5 to 0.
    assert len(np.unique(life_counters, axis=0)) == 6
    assert evaluate_policy(factory, policy, 1, len(frames), key) == [0]
