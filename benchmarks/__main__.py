"""python -m benchmarks [dqn] [split_mnist] [features] [accelerator] [minatar] [--mnist=FILE.npz]

With no group named, it runs the first three. The `bench` extra installs the peers. `accelerator`
has the rows of `features` that use the device, a sweep of many seeds, and the peak memory.
`minatar` times the training and evaluation of teachers, and takes its peers from `--outside`.
"""

import os
import signal
import tempfile
import time
from pathlib import Path

from absl import app, flags

from benchmarks.comparisons import compare_dqn, compare_minatar, compare_split_mnist

_MNIST = flags.DEFINE_string("mnist", "", "split_mnist: an .npz with {train,test}_{images,labels}.")
_GAME = flags.DEFINE_string("game", "Boxing", "dqn: the game's name in Gymnasium.")
_MINATAR_GAME = flags.DEFINE_string("minatar_game", "breakout", "minatar: the game.")
_MINATAR_STEPS = flags.DEFINE_integer(
    "minatar_steps", 400_000, "minatar: each teacher's budget.", lower_bound=1
)
_MINATAR_SEEDS = flags.DEFINE_string("minatar_seeds", "0", "minatar: comma-separated seeds.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "The number of trials.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 10, "dqn: the duration of a trial.", lower_bound=1)
_ONLY = flags.DEFINE_multi_string(
    "only",
    [""],
    "features, accelerator: only the rows whose names contain one of these. A fraction of the limit"
    " needs the rows `emulator` and `matrix product`.",
)
_OUTPUT = flags.DEFINE_string(
    "output", "workdirs/benchmarks.jsonl", "features, accelerator: the file to append figures to."
)
_DEADLINE = flags.DEFINE_float(
    "deadline",
    None,
    "features, accelerator: the seconds after which the remaining rows are skipped. By default,"
    " 470 on an accelerator and 3,600 on a CPU.",
    lower_bound=0,
)
_PROCESSES = flags.DEFINE_integer(
    "processes",
    None,
    "features, accelerator: the most rows that compile at once. By default, one per core.",
    lower_bound=1,
)
_OUTSIDE = flags.DEFINE_multi_string(
    "outside", [], "GROUP:NAME=COMMAND, another implementation. See comparisons.py for its output."
)
_GROUPS = ("dqn", "split_mnist", "features", "accelerator", "minatar")


def main(argv: list[str]) -> None:
    groups, repeats = argv[1:] or _GROUPS[:3], _REPEATS.value
    if set(groups) - set(_GROUPS):
        raise app.UsageError(f"The groups are {', '.join(_GROUPS)}.")
    if "split_mnist" in groups and not _MNIST.value:
        raise app.UsageError("split_mnist needs --mnist=FILE.npz.")
    commands: dict[str, dict[str, str]] = {"dqn": {}, "split_mnist": {}, "minatar": {}}
    for entry in _OUTSIDE.value:
        group, _, definition = entry.partition(":")
        name, _, command = definition.partition("=")
        if group not in commands or not command:
            raise app.UsageError(f"--outside must be like dqn:NAME=COMMAND, not {entry}.")
        commands[group][name] = command
    if "dqn" in groups:
        print(compare_dqn(_GAME.value, commands["dqn"], repeats, _SECONDS.value), end="\n\n")
    if "split_mnist" in groups:
        print(compare_split_mnist(_MNIST.value, commands["split_mnist"], repeats), end="\n\n")
    if "minatar" in groups:
        arguments = _MINATAR_GAME.value, _MINATAR_STEPS.value, _MINATAR_SEEDS.value
        print(compare_minatar(*arguments, commands["minatar"], repeats), end="\n\n")
    for group in ("features", "accelerator"):
        if group in groups:
            print(_measure_rows(group))


def _measure_rows(group: str) -> str:
    start_time = time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So the rows' processes end too.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The rows' processes share the device.
    # Real runs must not reuse kernels that were autotuned on a shared device.
    os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")
    # Imported last, so that JAX does not hold the device during the comparisons.
    from benchmarks.features import list_rows
    from benchmarks.limits import select_size
    from benchmarks.recording import count_cores, record_results
    from benchmarks.scheduler import run_rows

    seconds = select_size(3_600, 470) if _DEADLINE.value is None else _DEADLINE.value
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        rows = list_rows(group, Path(directory), _REPEATS.value)
        selected_rows = [row for row in rows if any(text in row.name for text in _ONLY.value)]
        if not selected_rows:
            names = "; ".join(row.name for row in rows)
            raise app.UsageError(f"--only matches no row of {group}. The rows are: {names}.")
        results = run_rows(selected_rows, _PROCESSES.value or count_cores(), start_time + seconds)
        return record_results(results, Path(_OUTPUT.value))


app.run(main)
