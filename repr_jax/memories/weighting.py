"""`ltm.weighting`: the weights of the new task's loss and of the loss on the earlier tasks."""

from ml_collections import FrozenConfigDict


def get_loss_weights(ltm_config: FrozenConfigDict, task: int) -> tuple[float, float]:
    """Returns the two weights while the task at index `task` is learnt."""
    if ltm_config.weighting == "sum":
        return 1.0, 1.0
    alpha = ltm_config.alpha if ltm_config.weighting == "alpha" else 1 / (task + 1)
    return alpha, 1 - alpha
