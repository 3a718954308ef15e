"""The thesis's analyses of a run: Fisher overlap (4.7), and MMD (5.9) after each task.

A run stores no real states, so new ones are collected for each visit, with the LTM as it was after
that visit. For the same reason, distances to the training items were measured during the run.
"""

import collections
import functools
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from repr_jax.api.loading import Sampler, TrainedAgent, load_run
from repr_jax.config.schema import flatten_config
from repr_jax.data.items import Items
from repr_jax.metrics.fisher_overlap import compute_fisher_overlap
from repr_jax.metrics.mmd import THESIS_VARIANCES, compute_mmd
from repr_jax.networks.fisher import compute_fisher_diagonal
from repr_jax.reporting.run_report import write_run_report
from repr_jax.training.domains.game_task import GameTask
from repr_jax.training.learners.base import RoundSize
from repr_jax.training.learners.collection import make_collection_phase
from repr_jax.training.phases import run_phase
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import write_json
from repr_jax.utils.prng import derive_key
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import JsonDict, PRNGKey

# Few environments, so that the states include late ones in an episode.
_ROUND_SIZE = RoundSize(env_count=8, rollout_length=32)
_MOMENTS_BATCH_SIZE = 500


def analyse_run(workdir: Path, trust: object, overrides: Mapping[str, object]) -> JsonDict:
    """Implements `repr_jax.analyse`: writes and returns analysis.json, and updates the report."""
    flat_overrides = flatten_config(overrides)
    for key in flat_overrides:
        if not key.startswith("analysis."):
            raise UserError(f"analyse can change only the analysis.* keys, not {key}.")
    run = load_run(workdir, trust, flat_overrides)
    analysis = {
        "format": run.results["format"],
        "tasks": run.tasks,
        "visits": run.results["visits"][: len(run.results["scores"])],
        "nearness": run.results["nearness"],
    }
    if isinstance(run, TrainedAgent):
        if run.config.ltm.joint:
            raise UserError(f"analyse needs a sequence of games, and {workdir} has ltm.joint=true.")
        analysis |= _analyse_agent(run)
    elif any(analysis["nearness"]):
        analysis["notes"] = []
    else:
        raise UserError(f"analyse needs a run of games or a generator, and {workdir} has neither.")
    write_json(workdir / "analysis.json", analysis)
    write_run_report(workdir, run.results)
    return analysis


def compute_moments(items: Items, count: int, key: PRNGKey) -> tuple[np.ndarray, np.ndarray]:
    """Computes elementwise moments, in batches to bound the memory use.

    Args:
        items: N items.
        count: The number of items to sample without replacement, if it is less than N.
        key: Draws the sample.

    Returns:
        The mean and the standard deviation, each with the shape of one item.
    """
    indices = np.asarray(jax.random.permutation(key, items.count)[:count])
    total, squared_total = np.zeros(()), np.zeros(())
    for start in range(0, len(indices), _MOMENTS_BATCH_SIZE):
        batch_indices = jnp.array(indices[start : start + _MOMENTS_BATCH_SIZE])
        batch = np.asarray(items.take(batch_indices), np.float64)
        total = total + batch.sum(axis=0)
        squared_total = squared_total + np.square(batch).sum(axis=0)
    mean = total / len(indices)
    return mean, np.sqrt(np.maximum(squared_total / len(indices) - mean**2, 0))


def _analyse_agent(run: TrainedAgent) -> JsonDict:
    notes, has_sampler = [], True
    try:
        run.load_sampler(0)
    except UserError as error:
        notes, has_sampler = [f"The MMD table has no column for pseudo-items. {error}"], False
    key = derive_key(jax.random.key(run.config.seed), "analysis")
    tasks_by_name = {task.name: task for task in run.resolve_tasks()}
    visit_names = run.experiment.visit_names

    visit_states, mmd_summaries = [], []
    for visit, name in enumerate(visit_names):
        log_message(f"[{visit + 1}/{len(visit_names)}] {name} analysing")
        visit_key = derive_key(key, visit)
        visit_states.append(_collect_states(run, tasks_by_name[name], visit, visit_key))
        # The visits have equal weight, as in the generator's training data (equation 4.4).
        real_states = functools.reduce(Items.extend, visit_states)
        sampler = run.load_sampler(visit) if has_sampler else None
        mmd_summaries.append(_measure_mmd(run, real_states, sampler, visit_key))

    latest_states = dict(zip(visit_names, visit_states, strict=True))
    fishers = [_compute_fisher(run, name, states, key) for name, states in latest_states.items()]
    overlaps = [[compute_fisher_overlap(row, column) for column in fishers] for row in fishers]
    return {
        "notes": notes,
        "settings": run.config.analysis.to_dict(),
        "fisher_overlap": overlaps,
        "mmd": mmd_summaries,
    }


def _collect_states(run: TrainedAgent, task: GameTask, visit: int, key: PRNGKey) -> Items:
    config = run.experiment.config
    network = run.load_network(visit, run.experiment.get_distinct_index(visit))
    phase = make_collection_phase(
        config.ltm, task.env_factory, network, _ROUND_SIZE, config.analysis.states
    )
    return run_phase(phase, derive_key(key, "play"))


def _compute_fisher(run: TrainedAgent, task_name: str, states: Items, key: PRNGKey) -> jax.Array:
    """Returns the final LTM's Fisher diagonal on a sample of a task's `states`, as one vector."""
    batch = states.sample(derive_key(key, "fisher"), run.config.analysis.fisher_items)
    is_policy = run.config.ltm.target == "policy"
    return ravel_pytree(compute_fisher_diagonal(run.get_network(task_name), batch, is_policy))[0]


def _measure_mmd(
    run: TrainedAgent, real_states: Items, sampler: Sampler | None, key: PRNGKey
) -> JsonDict:
    """Summarises the MMD from real states to other real states, normal noise and pseudo-items."""
    config, count = run.config.analysis, run.config.analysis.mmd_items
    mean, std = compute_moments(real_states, config.states, derive_key(key, "moments"))
    trials_by_source = collections.defaultdict(list)
    for trial in range(config.mmd_trials):
        trial_key = derive_key(key, "trial", trial)
        real_sample = real_states.sample_without_replacement(trial_key, 2 * count)
        reference, real_batch = np.split(np.asarray(real_sample.frames), 2)
        noise = jax.random.normal(derive_key(trial_key, "norm"), (count, *mean.shape))
        batches = {"real": real_batch, "norm": mean + std * noise}
        if sampler is not None:
            batches["gan"] = sampler(derive_key(trial_key, "gan"), count)
        for source, batch in batches.items():
            x, y = (np.asarray(items, np.float64) / 255 for items in (reference, batch))
            trials_by_source[source].append(compute_mmd(x, y, THESIS_VARIANCES))
    return {
        source: {"mean": float(np.mean(mmds)), "deviation": float(np.std(mmds)), "trials": mmds}
        for source, mmds in trials_by_source.items()
    }
