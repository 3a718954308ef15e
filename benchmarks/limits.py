"""Workloads, and the machine's limit for one.

The limit is the time of the workload's FLOPs, as XLA counts them, at the rate of a large matrix
product, plus the time of its emulator steps at the emulator's best rate.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv

from benchmarks.counters import record_device_traffic
from benchmarks.scheduler import Figure, Measure, Values
from repr_jax.networks.cpu_kernels.selection import use_cpu_kernels
from repr_jax.utils.types import PyTree

ON_CPU = jax.default_backend() == "cpu"
EMULATOR_ROW, MATMUL_ROW = "emulator", "matrix product, {}"
# Pairs of an environment count and a batch size. With a smaller batch, ale-py is asynchronous.
# Each environment takes a tenth of a second to construct, which limits these sizes.
_EMULATOR_SIZES = (
    [(32, 32), (32, 16)] if ON_CPU else [(16, 16), (64, 64), (128, 128), (48, 16), (128, 64)]
)


class Workload(NamedTuple):
    """A timed computation.

    Attributes:
        run: Called once to compile, and then timed.
        amount: The work in one call, in `unit`.
        unit: Such as `GFLOP`. For `steps`, dispatches and transfers are also counted.
        gflop: The arithmetic of one call, or zero if there is no estimate.
        precision: That of the arithmetic.
        is_emulated: Whether each step is also one of the Atari emulator.
        run_limit: If given, the limit is the time of this function.
    """

    run: Callable[[], PyTree]
    amount: float
    unit: str
    gflop: float = 0.0
    precision: str = "float32"
    is_emulated: bool = False
    run_limit: Callable[[], PyTree] | None = None


def select_size(cpu_size: int, accelerator_size: int) -> int:
    """Returns the size for this device. An accelerator needs more, to amortise its dispatch."""
    return cpu_size if ON_CPU else accelerator_size


def prepare_workload(make_workload: Callable[[], Workload], trial_count: int) -> Measure:
    """Compiles a workload, and returns the measurement of its rate."""
    workload = make_workload()
    jax.block_until_ready(workload.run())
    counts = _count_traffic(workload) if workload.unit == "steps" else []

    def measure_workload(values: Values) -> Iterator[Figure]:
        rate = _measure_rate("rate", workload, trial_count)
        yield rate
        yield from counts
        if workload.is_emulated and (emulator_rate := values.get((EMULATOR_ROW, "rate"))):
            yield Figure("of the emulator's best rate", 100 * rate.value / emulator_rate, "%")
        if limit_seconds := _estimate_limit_seconds(workload, values):
            yield Figure("of the limit", 100 * rate.value * limit_seconds / workload.amount, "%")

    return measure_workload


def prepare_emulators(task_id: str, trial_count: int) -> Measure:
    """Returns the measurement of the emulator's rate at several sizes, and of the best."""
    steps = select_size(1_600, 12_288)
    workloads = [make_emulator(task_id, steps, *sizes) for sizes in _EMULATOR_SIZES]

    def measure_emulators(values: Values) -> Iterator[Figure]:
        rates = []
        for (env_count, batch_size), workload in zip(_EMULATOR_SIZES, workloads, strict=True):
            mode = "synchronous" if batch_size == env_count else f"asynchronous by {batch_size}"
            rates.append(_measure_rate(f"{env_count} envs, {mode}", workload, trial_count))
            yield rates[-1]
        best_rate = max(rates, key=lambda rate: rate.value)
        yield best_rate._replace(name="rate", note=best_rate.name)

    return measure_emulators


def make_matmul(precision: str) -> Workload:
    """Returns products of two large square matrices."""
    size, count = select_size(2_048, 8_192), select_size(1, 50)
    matrix = jax.random.normal(jax.random.key(0), (size, size), precision)

    def multiply_matrices() -> jax.Array:
        for _ in range(count):
            product = matrix @ matrix
        return product

    return Workload(multiply_matrices, count * 2 * size**3 / 1e9, "GFLOP")


def make_emulator(task_id: str, steps: int, env_count: int, batch_size: int) -> Workload:
    """Returns random play in ale-py's vector emulator, with no network and no frame stacking."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    game = task_id.removeprefix("atari/")
    emulator = AtariVectorEnv(game, env_count, batch_size=batch_size, stack_num=1)
    emulator.reset()
    actions = np.random.default_rng(0).integers(18, size=(steps // batch_size, batch_size))
    return Workload(lambda: [emulator.step(row)[1] for row in actions], actions.size, "steps")


def count_gflop(function: Callable[..., PyTree], *args: PyTree) -> float:
    """Returns the arithmetic of `function(*args)`. XLA counts a loop's body once."""
    args = jax.device_put(args, jax.devices("cpu")[0])  # Only a CPU counts without compiling.
    # The CPU kernels do redundant FLOPs, so this counts the plain ones that accelerators run.
    with use_cpu_kernels(False):
        cost: Any = jax.jit(lambda *args: function(*args)).lower(*args).cost_analysis()
    return cost["flops"] / 1e9


def _time_call(run: Callable[[], PyTree]) -> float:
    start_time = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start_time


def _measure_rate(name: str, workload: Workload, trial_count: int) -> Figure:
    rates = [workload.amount / _time_call(workload.run) for _ in range(trial_count)]
    return Figure(name, statistics.median(rates), f"{workload.unit}/s", trials=rates)


def _count_traffic(workload: Workload) -> list[Figure]:
    with record_device_traffic() as traffic:
        jax.block_until_ready(workload.run())
    return [
        Figure("dispatches", len(traffic.dispatches) / workload.amount, "/step"),
        Figure("host to device", sum(traffic.host_to_device) / workload.amount, "bytes/step"),
        Figure("device to host", sum(traffic.device_to_host) / workload.amount, "bytes/step"),
    ]


def _estimate_limit_seconds(workload: Workload, values: Values) -> float | None:
    """Returns None if there is no estimate, or a row that it needs is not in `values`."""
    if workload.run_limit:
        return _time_call(workload.run_limit)
    amounts = {MATMUL_ROW.format(workload.precision): workload.gflop}
    if workload.is_emulated:
        amounts[EMULATOR_ROW] = workload.amount
    if workload.gflop and all((row, "rate") in values for row in amounts):
        return sum(amount / values[row, "rate"] for row, amount in amounts.items())
    return None
