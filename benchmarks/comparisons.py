"""Comparisons with other implementations, which alternate trials, each in its own process.

A `dqn` implementation prints `steps N` periodically, from its first update on. A `split_mnist`
implementation prints `accuracy A` and exits, and a `minatar` one prints `score S` for each seed.
This process does all the timing.
"""

import os
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from repr_jax.reporting.tables import format_text_table

_REFERENCE = "repr_jax"
_WARMUP_STEPS = 160  # Compilation has finished by then.


def compare_dqn(game: str, external: dict[str, str], trial_count: int, seconds: float) -> str:
    """Returns a table of steps per second. `external` maps further names to their commands."""
    commands = _make_commands("dqn", [_REFERENCE, "Stable-Baselines3", "SBX"], game, external)
    rates = _run_trials(commands, trial_count, lambda command: measure_step_rate(command, seconds))
    rows = [[f"DQN on {game}", "Steps per second", "Speedup"]]
    for name, values in rates.items():
        rows.append([name, format_range(values, ",.0f"), format_ratios(rates[_REFERENCE], values)])
    return format_text_table(rows)


def compare_split_mnist(path: str, external: dict[str, str], trial_count: int) -> str:
    """Returns a table of times and accuracies. `external` maps further names to their commands."""
    names = [_REFERENCE, f"{_REFERENCE}:dgr", "Avalanche"]
    commands = _make_commands("split_mnist", names, path, external)
    trials = _run_trials(commands, trial_count, _measure_time_and_accuracy)
    return _format_timed_trials(trials, "Split-MNIST", "Accuracy", ".1%")


def compare_minatar(
    game: str, steps: int, seeds: str, external: dict[str, str], trial_count: int
) -> str:
    """Returns a table of times and mean scores. `external` maps further names to their commands."""
    commands = {_REFERENCE: [sys.executable, "-m", "benchmarks.minatar", game, str(steps), seeds]}
    commands |= {name: shlex.split(command) for name, command in external.items()}
    trials = _run_trials(commands, trial_count, measure_time_and_score)
    return _format_timed_trials(trials, f"MinAtar {game}, seeds {seeds}", "Score", ".1f")


def format_range(values: list[float], format_spec: str) -> str:
    """Formats the median and, for several values, the minimum and maximum."""
    median = format(statistics.median(values), format_spec)
    if len(values) == 1:
        return median
    return f"{median} ({min(values):{format_spec}} to {max(values):{format_spec}})"


def format_ratios(numerators: list[float], denominators: list[float]) -> str:
    """Formats the ratios trial by trial, so that a drift in the machine's speed cancels."""
    return format_range([a / b for a, b in zip(numerators, denominators, strict=True)], ".2f")


def measure_step_rate(
    command: list[str], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Returns a `dqn` command's steps per second over `seconds` after its warm-up, and kills it."""
    samples: list[tuple[float, int]] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            for line in process.stdout or ():
                if match := re.fullmatch(r"steps (\d+)\n", line):
                    samples.append((clock(), int(match[1])))
                warm = [sample for sample in samples if sample[1] >= samples[0][1] + _WARMUP_STEPS]
                if warm and (elapsed := warm[-1][0] - warm[0][0]) >= seconds:
                    return (warm[-1][1] - warm[0][1]) / elapsed
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # With any emulator processes that it started.
    sys.exit(f"{shlex.join(command)} ended before it could be timed.")


def measure_time_and_score(command: list[str]) -> tuple[float, float]:
    """Returns a `minatar` command's seconds, and its mean score over the seeds."""
    seconds, scores = _time_process(command, "score")
    return seconds, statistics.fmean(scores)


def _format_timed_trials(
    trials: dict[str, list[tuple[float, float]]], title: str, metric_name: str, format_spec: str
) -> str:
    reference_seconds = [seconds for seconds, _ in trials[_REFERENCE]]
    rows = [[title, "Seconds", metric_name, "Speedup"]]
    for name, results in trials.items():
        seconds, values = map(list, zip(*results, strict=True))
        speedup = format_ratios(seconds, reference_seconds)
        rows.append(
            [name, format_range(seconds, ".0f"), format_range(values, format_spec), speedup]
        )
    return format_text_table(rows)


def _make_commands(
    group: str, names: list[str], argument: str, external: dict[str, str]
) -> dict[str, list[str]]:
    commands = {
        name: [sys.executable, "-m", f"benchmarks.{group}", name, argument] for name in names
    }
    return commands | {name: shlex.split(command) for name, command in external.items()}


def _run_trials[Result](
    commands: dict[str, list[str]], trial_count: int, measure: Callable[[list[str]], Result]
) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in commands}
    for _ in range(trial_count):
        for name, command in commands.items():
            results[name].append(measure(command))
            print(name, results[name][-1], file=sys.stderr)
    return results


def _measure_time_and_accuracy(command: list[str]) -> tuple[float, float]:
    seconds, accuracies = _time_process(command, "accuracy")
    return seconds, accuracies[-1]


def _time_process(command: list[str], label: str) -> tuple[float, list[float]]:
    """Times the whole process, with an empty compilation cache, and reads its `label` lines."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache_directory}
        start_time = time.perf_counter()
        output = subprocess.check_output(command, text=True, env=environment)
        seconds = time.perf_counter() - start_time
    return seconds, [float(text) for text in re.findall(rf"^{label} (\S+)$", output, re.MULTILINE)]
