"""One game of a sequence: its environment, its teacher's cache entry, and its evaluation."""

import dataclasses
from pathlib import Path

import jax
from ml_collections import FrozenConfigDict

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_entries import TaskEntry
from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.envs.gym import GymFactory
from repr_jax.envs.protocols import EnvFactory
from repr_jax.networks.model import Model
from repr_jax.networks.resnet import ResNet18
from repr_jax.training.teacher import get_teacher_config, make_teacher_phase
from repr_jax.training.teacher_cache import compute_fingerprint
from repr_jax.utils.files import sanitize_filename
from repr_jax.utils.prng import derive_key
from repr_jax.workdir.user_code import hash_user_packages, list_user_imports


@dataclasses.dataclass(frozen=True)
class GameTask:
    """An entry of `config.tasks`, resolved.

    Attributes:
        id: Such as `atari/pong`.
        name: Its name in the results.
        config: The config, with the entry's overrides.
        env_factory: Makes its environments.
        teacher_name: Identifies its teacher in the teacher cache.
    """

    id: str
    name: str
    config: FrozenConfigDict
    env_factory: EnvFactory
    teacher_name: str

    @classmethod
    def from_entry(cls, entry: TaskEntry, env_factory: EnvFactory) -> "GameTask":
        """Resolves the entry. The code is hashed now, since it may be edited during the run."""
        identity = {"task": entry.id, "spec": dataclasses.asdict(env_factory.spec)}
        if isinstance(env_factory, GymFactory):
            identity["encoding"] = dataclasses.asdict(env_factory.encoding)
        teacher_config = get_teacher_config(entry.config)
        if imports := list_user_imports(flatten_config(teacher_config) | {"tasks": [entry.id]}):
            identity["code"] = hash_user_packages(imports)
        fingerprint = compute_fingerprint(
            identity | teacher_config,
            code=[make_teacher_phase, ResNet18, type(env_factory)],
            libraries=["jax", "flax", "optax", env_factory.library],
        )
        teacher_name = f"{sanitize_filename(entry.id)}-{fingerprint}"
        return cls(entry.id, entry.name, entry.config, env_factory, teacher_name)

    def get_teacher_path(self, teacher_directory: Path, is_twin: bool = False) -> Path:
        """Returns the file of the task's teacher, or of its twin, in the cache."""
        suffix = "-twin.npz" if is_twin else ".npz"
        return teacher_directory / f"{self.teacher_name}{suffix}"

    def evaluate_model(
        self, model: Model, epsilon: float | None = None, split: str = "eval"
    ) -> list[float]:
        """Runs `eval.episodes` episodes.

        Args:
            model: The agent.
            epsilon: Replaces `eval.epsilon`.
            split: `eval` or `validation`, which have different episodes.

        Returns:
            The raw return of each episode.
        """
        config = self.config.eval
        policy = EpsilonGreedy(model, config.epsilon if epsilon is None else epsilon)
        key = derive_key(jax.random.key(self.config.seed), self.id, split)
        return evaluate_policy(self.env_factory, policy, config.episodes, config.max_steps, key)
