"""The check that a run fits in memory, and the estimate of its disk usage."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from repr_jax.config.schema import GENERATORS
from repr_jax.memories.protocols import Context
from repr_jax.memories.pseudo import PseudoRehearsalMemory
from repr_jax.networks.cpu_kernels.selection import use_cpu_kernels
from repr_jax.training.experiment import Experiment
from repr_jax.training.stage_footprints import StageEstimator
from repr_jax.utils.errors import UserError
from repr_jax.utils.footprint import Footprint, MemoryEstimate
from repr_jax.utils.formatting import format_bytes
from repr_jax.utils.process import get_host_memory_limit
from repr_jax.utils.sharding import get_device_memory_limit
from repr_jax.utils.trees import count_bytes
from repr_jax.workdir.reading import read_latest_results

LOG_AND_REPORT_BYTES = 1e6
FLOAT_BYTES = 4
_RUNTIME_BYTES = 1e9  # Python, the libraries, the compiler and the compiled code.


class InsufficientMemoryError(UserError):
    """The run cannot fit in memory."""


class MemoryLimits(NamedTuple):
    """The memory that one run may use.

    Attributes:
        host: Bytes of host memory.
        device: Bytes of one accelerator, or infinity if unknown. None for a run on the CPU.
        host_name: What has that memory, for an error message.
        device_name: The same for the accelerator.
    """

    host: float
    device: float | None
    host_name: str = "this machine"
    device_name: str = "the accelerator"

    @classmethod
    def from_device_limit(cls, device_limit: float) -> "MemoryLimits":
        """Returns this machine's limits, given the result of `get_device_memory_limit`."""
        return cls(get_host_memory_limit(), None if math.isinf(device_limit) else device_limit)


class DiskEstimate(NamedTuple):
    """Upper bounds in bytes. Orbax's compression can shrink a replay buffer a hundredfold."""

    finished: float
    peak: float


class _Study(Protocol):
    def estimate_memory(self) -> list[MemoryEstimate]: ...


def check_memory(
    experiment: Experiment | _Study,
    workdir: Path | None,
    limits: MemoryLimits | None = None,
    copy_count: int = 1,
) -> None:
    """Checks an upper bound on the memory of each stage of a run.

    Args:
        experiment: A sequence of tasks, or a study.
        workdir: The directory of the run that it resumes, if any.
        limits: By default, those of this process.
        copy_count: The number of copies of the run's arrays that one process holds.

    Raises:
        InsufficientMemoryError: If a stage exceeds a limit. It names the config key to lower.
    """
    limits = limits or MemoryLimits.from_device_limit(get_device_memory_limit())
    if isinstance(experiment, Experiment):
        stored_sizes = read_latest_results(workdir).get("memory_bytes", []) if workdir else []
        if len(stored_sizes) >= len(experiment.visit_names):
            return  # No task is left to train.
        with use_cpu_kernels(limits.device is None):  # A sweep's own device is not its jobs'.
            footprints = _estimate_stages(experiment, limits.device or math.inf, stored_sizes)
    else:
        footprints = [Footprint(buffers=estimate) for estimate in experiment.estimate_memory()]
    if limits.device is not None:
        usages = [footprint.get_device_usage() for footprint in footprints]
        _check_limit(usages, copy_count, 0, limits.device, limits.device_name)
    usages = [footprint.get_host_usage(limits.device is not None) for footprint in footprints]
    _check_limit(usages, copy_count, _RUNTIME_BYTES, limits.host, limits.host_name)


def estimate_disk_usage(experiment: Experiment) -> DiskEstimate:
    """Returns the size of the workdir when the run is finished, and at its largest."""
    checkpoint_bytes = max(footprint.checkpoint_bytes for footprint in _estimate_stages(experiment))
    estimator = StageEstimator(experiment)
    ltm_bytes = count_bytes(estimator.ltm)
    memory_bytes = estimator.memory.state.checkpoint_bytes
    snapshot_bytes = ltm_bytes + (memory_bytes if experiment.snapshot_part else 0)
    other_bytes = LOG_AND_REPORT_BYTES + len(experiment.visit_names) * snapshot_bytes
    # A checkpoint has a backup.
    return DiskEstimate(
        other_bytes + 2 * (ltm_bytes + memory_bytes), other_bytes + 2 * checkpoint_bytes
    )


def _estimate_stages(
    experiment: Experiment, device_limit: float = math.inf, stored_sizes: Sequence[int] = ()
) -> list[Footprint]:
    estimator = StageEstimator(experiment, device_limit, stored_sizes)
    try:
        return list(estimator.estimate_stages().values())
    except Exception:
        if experiment.config.generator.kind not in GENERATORS:
            # `init` raises a `UserError` that names a plug-in generator's fault.
            memory = PseudoRehearsalMemory(experiment.config, experiment.spec)
            jax.eval_shape(memory.init, Context(jnp.int32(0), estimator.ltm), jax.random.key(0))
        raise


def _check_limit(
    usages: list[MemoryEstimate], copy_count: int, overhead: float, limit: float, name: str
) -> None:
    usage = max(usages, key=lambda usage: sum(usage.values()))
    total, key = overhead + copy_count * sum(usage.values()), max(usage, key=usage.__getitem__)
    if total <= limit:
        return
    remedy = f"Lower {key}, which takes {format_bytes(usage[key])}."
    if overhead >= limit:
        remedy = f"Any run needs {format_bytes(overhead)} for Python and JAX."
    raise InsufficientMemoryError(
        f"This run needs up to {format_bytes(total)} of memory, and {name} has"
        f" {format_bytes(limit)}. {remedy}"
    )
