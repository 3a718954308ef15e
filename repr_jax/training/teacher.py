"""A task's teacher, the STM. The teacher cache hashes this module and the modules it imports."""

import jax
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import Hooks
from repr_jax.agents.learner import RolloutLearner
from repr_jax.agents.vtrace import VtraceLearner
from repr_jax.config.parts import import_part
from repr_jax.config.schema import LEARNER_SECTIONS, get_learner_section
from repr_jax.data.specs import Spec
from repr_jax.envs.protocols import EnvFactory
from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.model import Model
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.learners.base import Objective
from repr_jax.training.learners.reinforcement import (
    ActorCriticLearner,
    DqnLearner,
    PqnLearner,
    ReinforcementLearner,
)
from repr_jax.training.learners.rollout import RolloutLearnerAdapter
from repr_jax.utils.errors import UserError
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import JsonDict, PRNGKey

_LEARNERS: dict[str, type[ReinforcementLearner | RolloutLearner]] = {
    "dqn": DqnLearner,
    "pqn": PqnLearner,
    "actor_critic": ActorCriticLearner,
    "vtrace": VtraceLearner,
}


def get_teacher_config(config: FrozenConfigDict) -> JsonDict:
    """Returns the part of the config that determines a teacher trained from scratch."""
    unused_keys = {"init", *LEARNER_SECTIONS} - {get_learner_section(config.stm.learner)}
    stm = {key: value for key, value in config.stm.to_dict().items() if key not in unused_keys}
    env = config.env.to_dict()
    return {"seed": config.seed, "precision": config.precision, "env": env, "stm": stm}


def import_learner(name: str) -> type[ReinforcementLearner | RolloutLearner]:
    """Returns the class of `stm.learner`. Raises `UserError` if a user's is not a learner."""
    if name in _LEARNERS:
        return _LEARNERS[name]
    learner_class = import_part("learner", name, {})
    if not (isinstance(learner_class, type) and issubclass(learner_class, RolloutLearner)):
        raise UserError(
            f"The learner {name!r} must be a subclass of repr_jax.agents.learner.RolloutLearner."
        )
    return learner_class


def build_agent_network(
    config: FrozenConfigDict,
    network_config: FrozenConfigDict,
    spec: Spec,
    centred: bool = False,
    is_actor_critic: bool | None = None,
) -> AgentNetwork:
    """Returns the network of `network_config`, with the outputs that `stm.learner` needs.

    The learner is imported only if `is_actor_critic` is None.
    """
    if is_actor_critic is None:
        is_actor_critic = import_learner(config.stm.learner).actor_critic
    return AgentNetwork.from_config(
        spec, network_config, config.precision, centred, is_actor_critic
    )


def derive_teacher_key(config: FrozenConfigDict, task_id: str, is_twin: bool = False) -> PRNGKey:
    """Returns a key that is independent of the task's index, so that all orders share teachers."""
    return derive_key(jax.random.key(config.seed), task_id, "twin" if is_twin else "stm")


def initialize_teacher(config: FrozenConfigDict, spec: Spec, key: PRNGKey) -> Model:
    """Returns an untrained STM."""
    network = build_agent_network(config, config.stm.network, spec, config.stm.centre_inputs)
    return Model.create(network, derive_key(key, "learner"))


def build_learner(config: FrozenConfigDict, initial_model: Model) -> ReinforcementLearner:
    """Returns the learner that `config.stm` describes, with no retention loss and no hooks."""
    stm, learner_class = config.stm, import_learner(config.stm.learner)
    arguments = (stm[get_learner_section(stm.learner)], stm.steps, initial_model, Objective())
    if issubclass(learner_class, ReinforcementLearner):
        return learner_class(*arguments)
    teacher_config = FrozenConfigDict(get_teacher_config(config))
    return RolloutLearnerAdapter(
        *arguments, learner_class=learner_class, teacher_config=teacher_config
    )


def make_teacher_phase(
    config: FrozenConfigDict,
    env_factory: EnvFactory,
    initial_model: Model,
    objective: Objective | None = None,
    skip_exploration: bool = False,
    hooks: Hooks | None = None,
) -> ActorLearnerPhase:
    """Makes the phase in which a model learns a task from rewards, by `config.stm`.

    Args:
        config: The task's config.
        env_factory: The task's environment.
        initial_model: The model to train.
        objective: Adds a retention loss, when the model is the LTM itself.
        skip_exploration: See `ReinforcementLearner`.
        hooks: The memory's hooks, when the model is the LTM itself.

    Returns:
        A phase whose result is the trained `Model`.
    """
    learner = build_learner(config, initial_model).replace(
        objective=objective or Objective(),
        hooks=hooks or Hooks(),
        skip_exploration=skip_exploration,
    )
    return ActorLearnerPhase.create(learner, env_factory, config.stm, selection_metric="score")
