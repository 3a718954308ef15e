"""Construction of an optax optimizer from an `optimiser` section of the config."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import FrozenConfigDict

from repr_jax.config.optimizer_keys import OPTIMIZERS, OPTION_SECTIONS, SCHEDULES
from repr_jax.config.parts import import_part
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import Params, PyTree


def build_optimizer(config: FrozenConfigDict, update_count: int) -> optax.GradientTransformation:
    """Builds the optimizer.

    Args:
        config: An `optimiser` section, such as `config.ltm.optimiser`.
        update_count: The number of updates that the schedule spans.

    Returns:
        The optimizer, after global-norm clipping unless `config.clip_norm` is zero. The `init` of
        a user's optimizer also traces its `update`, and raises `UserError` if that is faulty.

    Raises:
        UserError: If the optimizer or the schedule cannot be built from `config`.
    """
    part = import_part("optimizer", config.name, OPTIMIZERS)
    if _is_optimizer(part):
        _check_instance_config(config)
        optimizer = part
    else:
        optimizer = _call_optimizer_factory(part, config, _build_schedule(config, update_count))
    if has_custom_arguments(config):
        optimizer = optax.GradientTransformation(
            functools.partial(_init_and_check, optimizer, config.name), optimizer.update
        )
    if not config.clip_norm:
        return optimizer
    return optax.chain(optax.clip_by_global_norm(config.clip_norm), optimizer)


def check_optimizer(config: FrozenConfigDict, update_count: int, params: Params) -> None:
    """Raises `UserError` unless the optimizer of `config` can update `params`. It only traces."""
    jax.eval_shape(build_optimizer(config, update_count).init, params)


def has_custom_arguments(config: FrozenConfigDict) -> bool:
    """Returns whether an `optimiser` section has values that the schema cannot validate."""
    has_options = any(_get_options(config, section) for section in OPTION_SECTIONS)
    return has_options or ":" in config.name or ":" in config.schedule


def _is_optimizer(value: object) -> bool:
    return not isinstance(value, type) and hasattr(value, "init") and hasattr(value, "update")


def _check_instance_config(config: FrozenConfigDict) -> None:
    conflicts = {
        "weight_decay=0": config.weight_decay,
        "schedule=auto": config.schedule != "auto",
        "no options": _get_options(config, "options"),
        "no schedule_options": _get_options(config, "schedule_options"),
    }
    if requirements := [requirement for requirement, is_set in conflicts.items() if is_set]:
        raise UserError(
            f"The optimizer {config.name!r} is an instance, so its optimiser section must have"
            f" {' and '.join(requirements)}. Or pass a function of learning_rate that builds it."
        )


def _call_optimizer_factory(
    factory: Any, config: FrozenConfigDict, learning_rate: optax.ScalarOrSchedule
) -> optax.GradientTransformation:
    arguments = {"learning_rate": learning_rate, **_get_builtin_arguments(config)}
    with _report_errors(f"Cannot build the optimizer {config.name!r} from learning_rate"):
        has_own_decay = "weight_decay" in inspect.signature(factory).parameters
        if has_own_decay:
            arguments["weight_decay"] = config.weight_decay
        optimizer = factory(**_omit_bound(factory, arguments) | _get_options(config, "options"))
    if not _is_optimizer(optimizer):
        raise UserError(
            f"The optimizer {config.name!r} must return an optax.GradientTransformation, not a"
            f" {type(optimizer).__name__}."
        )
    if has_own_decay or not config.weight_decay:
        return optimizer
    # An L2 penalty, which PyTorch's optimizers also add to the gradient after any clipping.
    return optax.chain(optax.add_decayed_weights(config.weight_decay), optimizer)


def _get_builtin_arguments(config: FrozenConfigDict) -> dict[str, Any]:
    """Returns `beta1`, `beta2` and `epsilon` under their optax names, for a built-in name."""
    momentum = {"momentum": config.beta1 or None}
    adam = {"b1": config.beta1, "b2": config.beta2, "eps": config.epsilon}
    # The thesis used TensorFlow's RMSProp, whose running mean square starts at one.
    rmsprop = {**momentum, "decay": config.beta2, "eps": config.epsilon, "initial_scale": 1.0}
    arguments = {"sgd": momentum, "adam": adam, "adamw": adam, "radam": adam, "rmsprop": rmsprop}
    return arguments.get(config.name, {})


def _build_schedule(config: FrozenConfigDict, update_count: int) -> optax.ScalarOrSchedule:
    name, options = config.schedule, _get_options(config, "schedule_options")
    if name == "auto":
        name = "linear" if config.anneal else "constant"
    if name == "constant" and not options:
        return config.learning_rate  # Unlike a schedule, it adds no count to the optimizer's state.
    schedule = import_part("schedule", name, SCHEDULES)
    with _report_errors(f"Cannot build the schedule {name!r}"):
        parameters = inspect.signature(schedule).parameters
        arguments = _select_schedule_arguments(list(parameters), config.learning_rate, update_count)
        if arguments or options:
            schedule = schedule(**_omit_bound(schedule, arguments) | options)
    with _report_errors(f"The schedule {name!r} must be a traceable function of the update count"):
        rate = jax.eval_shape(lambda count: jnp.asarray(schedule(count)), jnp.int32(0))
    if rate.shape:
        raise UserError(f"The schedule {name!r} must return a scalar, not the shape {rate.shape}.")
    return schedule


def _select_schedule_arguments(
    parameter_names: list[str], learning_rate: float, update_count: int
) -> dict[str, float]:
    """Passes each value by the first of its names that is a parameter. All but one are optax's."""
    arguments = {}
    for names, value in (
        (("learning_rate", "peak_value", "init_value"), learning_rate),
        (("update_count", "decay_steps", "transition_steps"), update_count),
    ):
        if name := next((name for name in names if name in parameter_names), None):
            arguments[name] = value
    return arguments


def _omit_bound(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Removes the arguments that a `functools.partial` has already bound."""
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return {name: value for name, value in arguments.items() if name not in bound}


def _get_options(config: FrozenConfigDict, section: str) -> dict[str, Any]:
    return dict(config.get(section, {}).items())


def _init_and_check(
    optimizer: optax.GradientTransformation, name: str, params: Params
) -> optax.OptState:
    with _report_errors(f"The optimizer {name!r} fails in init(params)"):
        state = optimizer.init(params)
    with _report_errors(
        f"The optimizer {name!r} fails in update(gradients, state, params). The train steps pass no"
        " extra arguments, such as a loss value or function"
    ):
        updates, new_state = jax.eval_shape(optimizer.update, params, state, params)
        has_same_types = _list_types((updates, new_state)) == _list_types((params, state))
    if not has_same_types:
        raise UserError(
            f"The update of the optimizer {name!r} must return updates like the parameters and a"
            " state like that of init, in structure, shape and dtype."
        )
    # Donation needs a buffer per leaf, and a state may alias the parameters or itself.
    return jax.tree.map(jnp.copy, state)


def _list_types(tree: PyTree) -> tuple[object, list[object]]:
    leaves, structure = jax.tree.flatten(jax.eval_shape(lambda tree: tree, tree))
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]


@contextlib.contextmanager
def _report_errors(context: str) -> Iterator[None]:
    """Converts an error in the user's code or arguments to a `UserError` of one line."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"{context}: {type(error).__name__}: {cause}.") from error
