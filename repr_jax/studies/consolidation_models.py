"""The models of study 3, and the t-tests between them.

A model is single-task (STL) or multi-task (MTL). It trains on actual examples, on pseudo-examples
(PE) from an RBM, or on random examples (RE).
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from repr_jax.datasets.tables.synthetic import RING_TASKS
from repr_jax.utils.types import JsonDict

TASKS = dict(zip("AB", RING_TASKS.values(), strict=True))
_LABELLERS = ("true", "network")


class Source(NamedTuple):
    """A set of training examples."""

    kind: str  # "actual", "PE" or "RE".
    task: str  # A key of `TASKS`.

    @property
    def name(self) -> str:
        return self.task if self.kind == "actual" else f"{self.kind}({self.task})"


class ModelSpec(NamedTuple):
    """A model's training data.

    Attributes:
        sources: One source per task. A rehearsed task's is last.
        labeller: What labels PEs and REs: the task's "true" function, or its STL "network".
    """

    sources: tuple[Source, ...]
    labeller: str = "true"

    @property
    def name(self) -> str:
        prefix = "STL" if len(self.sources) == 1 else "MTL"
        return f"{prefix}:{'+'.join(source.name for source in self.sources)}"

    @property
    def rehearsed_task(self) -> str | None:
        """The task that an MTL model learns from PEs or REs, if any."""
        kind, task = self.sources[-1]
        return task if len(self.sources) > 1 and kind != "actual" else None


STL_MODELS = {task: ModelSpec((Source("actual", task),)) for task in TASKS}
_JOINT_MODEL = ModelSpec((Source("actual", "A"), Source("actual", "B")))
_REHEARSAL_MODELS = [
    ModelSpec((Source("actual", new_task), Source(kind, old_task)), labeller)
    for labeller in _LABELLERS
    for kind in ("PE", "RE")
    for old_task, new_task in (("A", "B"), ("B", "A"))
]
# A stage trains its models in parallel, so they have equal example counts. The `stl` stage is
# first, because its networks label the later stages' examples and initialize their networks.
MODELS_BY_STAGE = {
    "stl": list(STL_MODELS.values()),
    "stl_pseudo": [
        ModelSpec((Source("PE", task),), labeller) for labeller in _LABELLERS for task in TASKS
    ],
    "mtl": [_JOINT_MODEL, *_REHEARSAL_MODELS],
}


def compare_models(accuracies: dict[tuple[ModelSpec, str], np.ndarray]) -> list[JsonDict]:
    """Runs paired t-tests against STL, MTL:A+B, and the same model with REs instead of PEs.

    Args:
        accuracies: The [R] test accuracies of R runs, by model and task.

    Returns:
        The `models` of results.json: one record per model and task. A p-value is None if the
        baseline does not exist, or the difference is the same in every run.
    """
    records = []
    for (model, task), model_accuracies in accuracies.items():
        random_sources = tuple(
            source._replace(kind="RE") if source.kind == "PE" else source
            for source in model.sources
        )
        baselines = {
            "stl": STL_MODELS[task],
            "joint": _JOINT_MODEL,
            "random": model._replace(sources=random_sources),
        }
        p_values = {
            name: _compute_p_value(model_accuracies, accuracies.get((baseline, task)))
            for name, baseline in baselines.items()
        }
        records.append(
            {
                "model": model.name,
                "labels": model.labeller,
                "task": task,
                "accuracies": model_accuracies.tolist(),
                "p": p_values,
            }
        )
    return records


def _compute_p_value(accuracies: np.ndarray, baseline: np.ndarray | None) -> float | None:
    if baseline is None or np.ptp(accuracies - baseline) < 1e-9:
        return None
    return float(stats.ttest_rel(accuracies, baseline).pvalue)
