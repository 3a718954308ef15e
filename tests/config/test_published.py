"""The published configs, against the thesis's tables and prose."""

import pytest

from repr_jax import get_config
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_entries import read_task_entries


def get_differences(name, base="atari"):
    config, base_config = (flatten_config(get_config(config_name)) for config_name in (name, base))
    keys = config.keys() - {"condition", "base"}
    return {key: config[key] for key in keys if config[key] != base_config[key]}


def make_atari_tasks(names):
    return tuple(f"atari/{name}" for name in names.split())


def test_atari_matches_thesis():
    config = get_config("atari")
    assert config.tasks == ("atari/road_runner", "atari/boxing", "atari/jamesbond")
    published = {
        "stm.learner": "dqn",
        "stm.steps": 20e6,
        "stm.best_window": True,
        "stm.window_steps": 250_000,
        "stm.dqn.batch_size": 32,
        "stm.dqn.replay_size": 200_000,
        "stm.dqn.target_every": 5_000,
        "stm.dqn.discount": 0.99,
        "stm.dqn.update_every": 4,
        "stm.dqn.warmup_steps": 50_000,
        "stm.dqn.final_epsilon": 0.1,
        "stm.dqn.exploration_steps": 1e6,
        "ltm.steps": 20e6,
        "ltm.player": "ltm",
        "ltm.target": "q",
        "ltm.weighting": "alpha",
        "ltm.alpha": 0.55,
        "memory.pool_size": 250_000,
        "generator.steps": 200_000 / 2,
        "generator.batch_size": 100,
        "generator.optimiser.learning_rate": 0.001,
        "generator.optimiser.beta1": 0,
        "generator.optimiser.beta2": 0.99,
        "generator.pixel_noise": 10,
        "generator.penalty_weight": 10,
        "generator.drift_weight": 1e-6,
        "generator.grim.beta": 1000,
        "generator.grim.noise": 0.33,
        "env.replace_invalid_actions": True,
        "eval.episodes": 30,
        "eval.epsilon": 0.05,
        "eval.stm_points": 20,
        "eval.ltm_points": 20,
        "stm.dqn.clip_rewards": True,
        "stm.dqn.optimiser.name": "rmsprop",
        "stm.dqn.optimiser.learning_rate": 0.00025,
        "stm.dqn.optimiser.beta1": 0,
        "stm.dqn.optimiser.beta2": 0.99,
        "stm.dqn.optimiser.epsilon": 1e-6,
        "stm.network.conv": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
        "stm.network.dense": (512,),
        "stm.network.init": "thesis",
        "ltm.copy_first": True,
        "ltm.best_window": True,
        "ltm.window_steps": 250_000,
        "ltm.statistics_steps": 1_000 * 32,
        "generator.latents": 100,
        "generator.optimiser.epsilon": 1e-8,
        "generator.network.deconv": ((256, 5, 3), (256, 5, 2), (128, 5, 2), (64, 5, 1)),
        "generator.critic.conv": ((64, 5, 3), (128, 5, 2), (256, 5, 2)),
        "generator.grim.layer": 2,
        "generator.grim.critic.conv": ((64, 5, 1), (128, 5, 1), (256, 5, 1)),
        "memory.capacity": 600,
        "memory.ewc.strength": 300,
        "memory.ewc.decay": 0.99,
        "ltm.value_weight": 0.8,
        "stm.actor_critic.policy_weight": 0.5,
        "stm.actor_critic.entropy.first_weight": 0.01,
        "stm.actor_critic.entropy.final_weight": 0.001,
        "stm.actor_critic.entropy.steps": 8e6,
        "analysis.fisher_items": 100 * 32,
        "analysis.states": 20_000,
        "analysis.mmd_trials": 10,
        "analysis.mmd_items": 100,
    }
    assert {key: config[key] for key in published} == published


def test_details_outside_the_tables():
    games, images = get_config("atari"), get_config("images")
    assert games.eval.max_steps == 5 * 60 * 60 // 4  # Five minutes, with a frame skip of 4.
    assert games.stm.dqn.loss_reduction == "sum"
    assert games.generator.init == images.generator.init == "dcgan"


def test_table_4_4_for_actor_critic_and_ltm():
    config = get_config("atari")
    assert config.ltm.network == config.stm.network
    for section, key_count in ((config.stm.actor_critic, 12), (config.ltm, 7)):
        shared_keys = set(section) & set(config.stm.dqn)
        assert len(shared_keys) == key_count and all(
            section[key] == config.stm.dqn[key] for key in shared_keys
        )


EWC = {"memory.kind": "ewc", "ltm.weighting": "sum"}
ONLINE_EWC = {**EWC, "memory.kind": "online_ewc", "memory.ewc.strength": 75}
SHORT_POLICY = {"ltm.target": "policy", "ltm.steps": 5e6, "eval.ltm_points": 5}
POLICY = {"ltm.target": "policy", "ltm.alpha": 0.05}
ACTOR_CRITIC = {"stm.learner": "actor_critic", "ltm.target": "policy"}
NORM = {"ltm.target": "standardised_q"}
REVERSED = {"tasks": make_atari_tasks("jamesbond boxing road_runner")}
GRIM = {"generator.kind": "grim"}
PONG_BOXING = {"tasks": make_atari_tasks("pong boxing")}
SCRATCH = {
    **NORM,
    "tasks": make_atari_tasks("pong"),
    "memory.kind": "none",
    "memory.pool_size": 200_000,
    "ltm.states": "generated",
    "ltm.copy_first": False,
}
ENLARGED = {"conv": ((64, 8, 4), (128, 4, 2), (128, 3, 1)), "dense": (1024,)}
EXTENDED = {
    **NORM,
    **flatten_config({"stm.network": ENLARGED, "ltm.network": ENLARGED}),
    "tasks": make_atari_tasks("road_runner boxing jamesbond pong atlantis qbert"),
    "ltm.steps": 40e6,
    "ltm.alpha": 0.05,
    "eval.ltm_points": 40,
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("atari:std", {"memory.kind": "none"}),
        ("atari:reh", {"memory.kind": "real"}),
        ("atari:reh-limit", {"memory.kind": "limited"}),
        ("atari:pr", {"dual_memory": False}),
        ("atari:dgdmn", {"ltm.states": "generated"}),
        ("atari:ewc", EWC),
        ("atari:online-ewc", ONLINE_EWC),
        ("atari:ewc-policy", EWC | SHORT_POLICY),
        ("atari:online-ewc-policy", ONLINE_EWC | SHORT_POLICY),
        ("atari:repr-rev", REVERSED),
        ("atari:reh-rev", REVERSED | {"memory.kind": "real"}),
        ("atari:ac-repr", ACTOR_CRITIC),
        ("atari:repr-policy", POLICY),
        ("atari_grim:repr", PONG_BOXING),
        ("atari_grim:grim-repr-norm", PONG_BOXING | GRIM | NORM),
        ("atari_grim:reh", PONG_BOXING | GRIM | {"memory.kind": "real"}),
        ("atari_grim:repr-norm", PONG_BOXING | NORM),
        ("atari_grim:reh-norm", PONG_BOXING | GRIM | NORM | {"memory.kind": "real"}),
        ("atari_grim:repr-norm-scratch", SCRATCH),
        ("atari_grim:grim-repr-norm-scratch", SCRATCH | GRIM),
        (
            "atari_grim:grim-repr-norm-scratch-mismatch",
            SCRATCH | GRIM | {"generator.grim.mismatch": True},
        ),
        ("atari_extend:std", EXTENDED | {"memory.kind": "none"}),
        ("atari_extend:reh", EXTENDED | {"memory.kind": "real"}),
        ("atari_extend:repr", EXTENDED),
        ("atari_extend:grim-repr", EXTENDED | GRIM),
    ],
)
def test_condition_differences_from_repr(name, expected):
    assert get_differences(name) == expected


def test_section_5_2():
    differences = get_differences("atari_partial")
    del differences["tasks"]
    assert differences == {
        "stm.dqn.exploration_steps": 350_000,
        "stm.actor_critic.exploration_steps": 350_000,
        "stm.actor_critic.entropy.steps": 5e6,
        "ltm.steps": 10e6,
        "eval.ltm_points": 10,
    }
    entries = list(read_task_entries(get_config("atari_partial")))
    assert tuple(entry.name for entry in entries) == make_atari_tasks(
        "road_runner boxing road_runner"
    )
    assert [entry.config.stm.steps for entry in entries] == [1e6, 5e6, 4e6]
    assert {entry.config.stm.steps / entry.config.eval.stm_points for entry in entries} == {500_000}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("repr-partial-policy", POLICY | {"stm.init": "trunk"}),
        ("ac-repr-partial", ACTOR_CRITIC),
        ("ac-repr-partial-policy", ACTOR_CRITIC | {"stm.init": "trunk", "ltm.value_weight": 0}),
    ],
)
def test_section_5_2_conditions(condition, expected):
    assert get_differences(f"atari_partial:{condition}", "atari_partial:repr-partial") == expected


def test_images_matches_chapter_3():
    published = {
        "tasks": ("tfds/cifar10", "tfds/svhn_cropped", "tfds/mnist"),
        "data.size": 32,
        "data.max_items": 37_500 + 12_500,
        "data.validation_share": 12_500 / 50_000,
        "data.max_test_items": 10_000,
        "data.crop_share": 24 / 32,
        "data.flip": ("cifar",),
        "data.pad": ("mnist",),
        "data.brightness": 63,
        "data.contrast": 0.8,
        "data.standardise": True,
        "ltm.batch_size": 512 / 2,
        "ltm.fill_batch": True,
        "ltm.optimiser.learning_rate": 1e-3,
        "ltm.later_rate_factor": 0.1,
        "ltm.optimiser.beta1": 0.9,
        "ltm.optimiser.beta2": 0.999,
        "ltm.chunk_steps": "epoch",
        "ltm.patience": 10,
        "ltm.weighting": "sum",
        "memory.pool_size": 37_500 + 12_500,
        "memory.capacity": 1_500,
        "generator.steps": 25 * 50_000 / 100 * 2,
        "generator.batch_size": 100,
        "generator.latents": 100,
        "generator.sees_validation": True,
        "generator.warm_start": False,
        "generator.optimiser.learning_rate": 2e-4,
        "generator.optimiser.beta1": 0.5,
        "generator.optimiser.beta2": 0.999,
        "generator.dcgan.generator_updates": 2,
        "generator.dcgan.kernels": 100,
        "generator.dcgan.kernel_size": 5,
    }
    config = get_config("images")
    assert {key: config[key] for key in published} == published


@pytest.mark.parametrize(
    ("condition", "strength", "gains", "scenario"),
    [
        ("ewc", 81_000, True, "class"),
        ("online-ewc", 40_000, False, "class"),
        ("ewc-c10", 81_000, True, "domain"),
        ("online-ewc-c10", 40_000, False, "domain"),
    ],
)
def test_section_3_2_4_ewc(condition, strength, gains, scenario):
    config = get_config(f"images:{condition}")
    assert (config.memory.ewc.strength, config.memory.ewc.decay) == (strength, 0.99)
    assert (config.ltm.network.task_gains, config.data.scenario) == (gains, scenario)
