"""Teacher files: an .npz archive of a teacher's arrays and their description in JSON. No code.

The files of workdir formats 1 and 2 have the same arrays, and no description.
"""

import dataclasses
import json
import os
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.config.network_kinds import DEFAULT_NETWORK, NETWORKS
from repr_jax.config.schema import (
    LEARNERS,
    fill_defaults,
    flatten_config,
    nest_config,
    validate_values,
)
from repr_jax.data.specs import Spec
from repr_jax.envs.gym import GymFactory
from repr_jax.envs.protocols import EnvFactory
from repr_jax.networks.agent import AgentNetwork, check_convolutions
from repr_jax.networks.model import Model
from repr_jax.training.teacher import import_learner
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import sanitize_filename
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.migrations import FORMAT_VERSION, NamedArrays
from repr_jax.workdir.reading import normalise_json
from repr_jax.workdir.serialization import flatten_arrays, load_npz, restore_arrays, save_npz

_DESCRIPTION = "description"
_DESCRIPTION_TYPES = {
    "task": str,
    "spec": dict,
    "rescalings": list,
    "network": dict,
    "learner": str,
    "steps": int,
}
_CACHE_FILENAME = re.compile(r"(.+)-[0-9a-f]{16}(-twin)?\.npz")


class LoadedTeacher(NamedTuple):
    """A teacher from a file.

    Attributes:
        path: The file.
        model: The teacher, with the network that it was trained with.
        steps: Its training budget in agent steps, or None if the file has no description.
    """

    path: Path
    model: Model
    steps: int | None


def save_teacher(
    path: Path, teacher: Model, task_id: str, env_factory: EnvFactory, config: FrozenConfigDict
) -> None:
    """Atomically writes a teacher that was trained on `task_id`, with the task's `config`."""
    description = {
        "format": FORMAT_VERSION,
        "task": task_id,
        "spec": dataclasses.asdict(env_factory.spec),
        "rescalings": _get_rescalings(env_factory),
        "network": teacher.network.config.to_dict(),
        "actor_critic": teacher.network.actor_critic,
        "learner": config.stm.learner,
        "steps": config.stm.steps,
    }
    save_npz(path, flatten_arrays(teacher) | {_DESCRIPTION: np.array(json.dumps(description))})


def load_teacher(
    path: Path, task_id: str, env_factory: EnvFactory, config: FrozenConfigDict
) -> LoadedTeacher:
    """Reads a teacher, and checks that it can teach a task.

    Args:
        path: The teacher file.
        task_id: The task's id.
        env_factory: The task's environment.
        config: The task's config, which gives the learner and the precision, and the network of a
            file that has no description.

    Returns:
        The teacher and its training budget.

    Raises:
        UserError: If the file is missing or damaged, or is for another task, spec or learner, or
            has a user's network that `config` does not name.
    """
    spec = env_factory.spec
    try:
        arrays = _read_arrays(path)
        # Earlier files have no `actor_critic` in their description, and only default networks.
        is_actor_critic = any(name.startswith("params.critic.") for name in arrays)
        if _DESCRIPTION in arrays:
            description = _parse_description(arrays.pop(_DESCRIPTION))
            _check_description(description, task_id, spec)
            _check_rescalings(description["rescalings"], env_factory)
            network_config, steps = _validate_network(description["network"]), description["steps"]
            _check_network_kind(network_config.kind, config)
            is_actor_critic = bool(description.get("actor_critic", is_actor_critic))
            mismatch = "its arrays do not match its description"
        else:
            _check_cache_filename(path.name, task_id)
            _check_rescalings([], env_factory)
            network_config, steps = config.stm.network, None
            mismatch = (
                "it is from a release that did not describe its teachers, so stm.network and the"
                " task's spec must be those that it was trained with"
            )
        _check_learner(is_actor_critic, config.stm.learner)
        if network_config.kind == DEFAULT_NETWORK:
            check_convolutions("its network.conv", network_config.conv, spec)
        is_centred = arrays["input_offset"].ndim > 0
        network = AgentNetwork.from_config(
            spec, network_config, config.precision, is_centred, is_actor_critic
        )
        return LoadedTeacher(path, _restore_model(arrays, network, mismatch), steps)
    except UserError as error:
        raise UserError(f"Cannot use {path} as the teacher of {task_id}: {error}") from None


def _read_arrays(path: Path) -> NamedArrays:
    if not path.is_file():
        raise UserError("there is no such file. Set teacher to an .npz file of a teacher cache.")
    if not os.access(path, os.R_OK):
        raise UserError("permission to read it is denied.")
    arrays = load_npz(path) if zipfile.is_zipfile(path) else {}
    has_only_arrays = all(isinstance(array, np.ndarray) for array in arrays.values())
    has_params = any(name.startswith("params.") for name in arrays)
    if not (has_only_arrays and has_params and "input_offset" in arrays):
        raise UserError(
            "it is damaged, or is not a teacher. Set teacher to an .npz file of a teacher cache."
        )
    return arrays


def _parse_description(array: np.ndarray) -> JsonDict:
    try:
        description = json.loads(array.item())
        is_newer = description["format"] > FORMAT_VERSION
        is_valid = all(type(description.get(k)) is t for k, t in _DESCRIPTION_TYPES.items())
    except (KeyError, TypeError, ValueError):
        is_newer = is_valid = False
    if is_newer:
        raise UserError("it was written by a newer release. Upgrade repr-jax.")
    if not is_valid:
        raise UserError("its description is damaged. Copy the file again.")
    return description


def _check_description(description: JsonDict, task_id: str, spec: Spec) -> None:
    if description["task"] != task_id:
        raise _make_task_error(description["task"])
    differences = [
        f"{field} {description['spec'].get(field)}, and the task has {expected}"
        for field, expected in normalise_json(dataclasses.asdict(spec)).items()
        if description["spec"].get(field) != expected
    ]
    if differences:
        raise UserError(
            f"its spec has {'; '.join(differences)}. Use the env and gym values that it was trained"
            " with: gym.inputs and gym.actions fix the sizes that Gymnasium tasks are padded to."
        )


def _get_rescalings(env_factory: EnvFactory) -> list[list[float]]:
    """Returns the part of the observations' encoding that is fitted to a sample of them."""
    if isinstance(env_factory, GymFactory):
        return normalise_json(env_factory.encoding.rescalings)
    return []


def _check_rescalings(rescalings: list[list[float]], env_factory: EnvFactory) -> None:
    if rescalings != _get_rescalings(env_factory):
        raise UserError(
            "it was trained on observations that were rescaled differently from this run's. Use the"
            " env.options that it was trained with, or remove the teacher key to train a new one."
        )


def _check_cache_filename(filename: str, task_id: str) -> None:
    """Without a description, only a file that has kept its name in the cache names its task."""
    match = _CACHE_FILENAME.fullmatch(filename)
    if match and match[1] != sanitize_filename(task_id):
        raise _make_task_error(match[1])


def _make_task_error(trained_task: str) -> UserError:
    return UserError(f"it was trained on {trained_task}. Name a teacher of the same task.")


def _check_learner(is_actor_critic: bool, learner: str) -> None:
    """DQN's and PQN's teachers are interchangeable, as the outputs of both are Q-values."""
    if is_actor_critic != import_learner(learner).actor_critic:
        outputs = "a policy and a value" if is_actor_critic else "Q-values"
        learners = " or ".join(name for name in LEARNERS if LEARNERS[name] == is_actor_critic)
        raise UserError(
            f"its outputs are {outputs}, which need stm.learner={learners}, not {learner}."
        )


def _check_network_kind(kind: str, config: FrozenConfigDict) -> None:
    """A teacher file may be another user's, so it cannot cause an import of its own."""
    if kind not in (DEFAULT_NETWORK, *NETWORKS, config.stm.network.kind, config.ltm.network.kind):
        raise UserError(
            f"it requires importing the network {kind}, which only that file names. If you trust"
            f" that code, set stm.network.kind={kind}."
        )


def _validate_network(values: JsonDict) -> FrozenConfigDict:
    """Validates a described network as `stm.network`, with the defaults of keys added since."""
    flat_config = fill_defaults({"domain": "games", **flatten_config(values, "stm.network.")})
    network_values = {k: v for k, v in flat_config.items() if k.startswith("stm.network.")}
    return FrozenConfigDict(nest_config(validate_values(network_values, "games"))).stm.network


def _restore_model(arrays: NamedArrays, network: AgentNetwork, mismatch: str) -> Model:
    """`mismatch` is the cause to report if the arrays are not those of `network`."""
    template = jax.eval_shape(lambda: Model.create(network, jax.random.key(0)))
    expected = {
        jax.tree_util.keystr(path, simple=True, separator="."): f"{leaf.dtype}{list(leaf.shape)}"
        for path, leaf in jax.tree.leaves_with_path(template)
    }
    actual = {name: f"{array.dtype}{list(array.shape)}" for name, array in arrays.items()}
    for name in sorted(expected.keys() | actual.keys()):
        if expected.get(name) != actual.get(name):
            raise UserError(
                f"{mismatch}. For {name}, expected {expected.get(name, 'no array')}, got"
                f" {actual.get(name, 'no array')}."
            )
        if not np.isfinite(arrays[name]).all():
            raise UserError(f"{name} is not finite. Name another teacher.")
    return restore_arrays(arrays, template)
