"""The built-in learning-rate schedules. Each spans the `update_count` updates of one phase."""

from collections.abc import Sequence

import optax


def make_constant_schedule(learning_rate: float) -> optax.Schedule:
    """Returns a schedule that stays at `learning_rate`."""
    return optax.constant_schedule(learning_rate)


def make_linear_schedule(learning_rate: float, update_count: int) -> optax.Schedule:
    """Returns a schedule that falls linearly from `learning_rate` to zero."""
    return optax.linear_schedule(learning_rate, 0.0, update_count)


def make_cosine_schedule(
    learning_rate: float, update_count: int, warmup_share: float = 0.0, final_share: float = 0.0
) -> optax.Schedule:
    """Returns a linear warm-up from zero, followed by half a period of a cosine.

    Args:
        learning_rate: The peak.
        update_count: The number of updates, including the warm-up.
        warmup_share: The fraction of the updates that are the warm-up.
        final_share: The final rate, as a fraction of `learning_rate`.
    """
    if not (0 <= warmup_share < 1 and 0 <= final_share <= 1):
        raise ValueError("warmup_share must be in [0, 1), and final_share in [0, 1]")
    warmup_count, final_rate = int(warmup_share * update_count), final_share * learning_rate
    return optax.warmup_cosine_decay_schedule(
        0.0, learning_rate, warmup_count, max(update_count, 1), final_rate
    )


def make_step_schedule(
    learning_rate: float,
    update_count: int,
    milestones: float | Sequence[float] = (0.5, 0.75),
    factor: float = 0.1,
) -> optax.Schedule:
    """Returns a schedule that multiplies the rate by `factor` at each milestone.

    Args:
        learning_rate: The initial rate.
        update_count: The number of updates.
        milestones: Fractions of `update_count`.
        factor: The multiplier.
    """
    scales: dict[int, float] = {}
    for milestone in milestones if isinstance(milestones, Sequence) else [milestones]:
        if not 0 < milestone < 1:
            raise ValueError(f"milestones must be fractions between 0 and 1, not {milestone}")
        boundary = round(milestone * update_count)
        scales[boundary] = scales.get(boundary, 1.0) * factor
    return optax.piecewise_constant_schedule(learning_rate, scales)
