"""Evaluation of a run's latest network, and videos of its episodes."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean

import imageio.v2 as imageio
import jax
import numpy as np

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.api.loading import TrainedAgent, TrainedClassifier, load_run
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_entries import (
    NormalisedEntry,
    normalise_task_entries,
    relocate_task_entries,
    split_task_entries,
)
from repr_jax.networks.model import Model
from repr_jax.training.domains.game_task import GameTask
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import sanitize_filename, write_json
from repr_jax.utils.prng import derive_key
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import FlatConfig, JsonDict
from repr_jax.workdir.migrations import FORMAT_VERSION
from repr_jax.workdir.reading import check_data_hashes, count_started_entries, read_config

_MIN_VIDEO_HEIGHT = 320  # Smaller frames are upscaled by an integer factor, to avoid blurring.

_EVAL_KEYS = ("eval.episodes", "eval.epsilon", "eval.max_steps")


def evaluate_run(
    workdir: Path, video: bool, trust: object, overrides: Mapping[str, object]
) -> JsonDict:
    """Implements `repr_jax.evaluate`: writes and returns eval.json."""
    flat_overrides = flatten_config(overrides)
    for key in flat_overrides:
        if key not in (*_EVAL_KEYS, "tasks"):
            raise UserError(f"eval can change only the {', '.join(_EVAL_KEYS)} keys, not {key}.")
    stored_config = read_config(workdir)
    if "tasks" in flat_overrides:
        trained_count = count_started_entries(workdir)
        tasks = _relocate_tasks(stored_config, flat_overrides["tasks"], trained_count)
        flat_overrides["tasks"] = tasks
    if video and (domain := stored_config.get("domain")) != "games":
        raise UserError(f"--video is for games, and the domain of {workdir} is {domain}.")

    run = load_run(workdir, trust, flat_overrides, reads_data=True)
    evaluation = {"format": FORMAT_VERSION, "domain": run.config.domain, "tasks": run.tasks}
    if isinstance(run, TrainedAgent):
        evaluation |= _evaluate_agent(run)
    else:
        evaluation |= _evaluate_classifier(run)
    write_json(workdir / "eval.json", evaluation)
    if video and isinstance(run, TrainedAgent):
        _record_videos(run)
    return evaluation


def _relocate_tasks(
    stored_config: FlatConfig, tasks: object, trained_count: int
) -> list[NormalisedEntry]:
    """Returns the first `trained_count` stored entries, with the paths in `tasks`."""
    requested = normalise_task_entries(tasks, stored_config["domain"])
    stored_tasks = stored_config["tasks"][: max(len(requested), trained_count)]
    relocated = relocate_task_entries(stored_tasks, requested)
    expected_ids = [task_id for task_id, _, _ in split_task_entries(relocated)]
    actual_ids = [task_id for task_id, _, _ in split_task_entries(requested)]
    if actual_ids != expected_ids:
        raise UserError(
            "eval accepts tasks only as the new paths of the run's own data, with the same file"
            f" names: expected {expected_ids}, got {actual_ids}."
        )
    return relocated[:trained_count]


def _evaluate_agent(run: TrainedAgent) -> JsonDict:
    episode_returns = [
        task.evaluate_model(run.get_network(task.name)) for task in run.resolve_tasks()
    ]
    return {
        "scores": [fmean(returns) for returns in episode_returns],
        "episode_returns": episode_returns,
        "settings": run.config.eval.to_dict(),
    }


def _evaluate_classifier(run: TrainedClassifier) -> JsonDict:
    check_data_hashes(run.workdir, run.experiment.describe_data()["sources"])
    # A data set may have further tasks, which are not trained yet. Their scores are discarded.
    task_count = len(run.tasks)
    accuracies = run.experiment.compute_accuracies(
        lambda task: run.get_network(min(task, task_count - 1))
    )["test"][:task_count]
    if all(accuracy is None for accuracy in accuracies):
        raise UserError("The test data is missing. If it has moved, give it as --config.tasks.")
    return {"scores": accuracies}


def _record_videos(run: TrainedAgent) -> None:
    for number, task in enumerate(run.resolve_tasks(), start=1):
        path = run.workdir / "videos" / f"{number}-{sanitize_filename(task.name)}.mp4"
        frames = _render_frames(task, run.get_network(task.name))
        _write_video(path, frames, task.env_factory.frame_rate)
        log_message(f"Video: {path}")


def _render_frames(task: GameTask, network: Model) -> Iterator[np.ndarray]:
    """Yields the upscaled [H, W, 3] frames of one episode, up to `eval.max_steps`."""
    policy = EpsilonGreedy(network, task.config.eval.epsilon)
    key = derive_key(jax.random.key(task.config.seed), task.id, "video")
    frames = task.env_factory.render_episode(policy, key)
    for frame in itertools.islice(frames, task.config.eval.max_steps):
        factor = math.ceil(_MIN_VIDEO_HEIGHT / len(frame))
        upscaled = frame.repeat(factor, axis=0).repeat(factor, axis=1)
        height, width, _ = upscaled.shape
        # H.264 requires an even height and width.
        yield np.pad(upscaled, [(0, height % 2), (0, width % 2), (0, 0)], "edge")


def _write_video(path: Path, frames: Iterator[np.ndarray], frame_rate: float) -> None:
    first_frame = next(frames)  # An environment that cannot render raises before a file exists.
    path.parent.mkdir(exist_ok=True)
    # Otherwise ffmpeg is started by a fork, which can deadlock because JAX is multithreaded.
    os.environ["IMAGEIO_FFMPEG_NO_PREVENT_SIGINT"] = "1"
    with imageio.get_writer(path, fps=frame_rate, macro_block_size=2) as writer:
        for frame in itertools.chain([first_frame], frames):
            writer.append_data(frame)
