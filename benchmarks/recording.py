"""Writes each result of a group to a file as it occurs, and summarises them."""

import importlib.metadata
import itertools
import json
import os
import platform
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import jax

from benchmarks.comparisons import format_range
from benchmarks.scheduler import Failure, Figure
from repr_jax.reporting.tables import format_text_table
from repr_jax.utils.types import JsonDict

_CPU_INFO_FILE = Path("/proc/cpuinfo")
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "ale-py", "orbax-checkpoint")


def record_results(results: Iterable[tuple[str, Figure | Failure]], output_path: Path) -> str:
    """Appends a JSON line to `output_path` for each result, and returns a table of them all."""
    machine, start_time = _describe_machine(), time.monotonic()
    table = [["Row", "Figure", "Value", "Unit"]]
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with output_path.open("a") as file:
        for row_name, result in results:
            elapsed_seconds = round(time.monotonic() - start_time, 1)
            record = {"row": row_name, "status": "measured", **result._asdict()}
            record |= {"elapsed_seconds": elapsed_seconds, **machine}
            print(json.dumps(record), file=file, flush=True)
            table.append([row_name, *_format_result(result)])
            print(f"{elapsed_seconds} s:", *table[-1], result.note, file=sys.stderr)
    return f"{machine['device']}; {machine['host']}\n{format_text_table(table)}"


def count_cores() -> int:
    """Returns the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _describe_machine() -> JsonDict:
    lines = _CPU_INFO_FILE.read_text().splitlines() if _CPU_INFO_FILE.exists() else []
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    versions = {
        name: distribution.version
        for name in _LIBRARIES
        for distribution in itertools.islice(importlib.metadata.distributions(name=name), 1)
    }
    return {
        "device": f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}",
        "host": f"{count_cores()} cores of {next(models, platform.machine())}",
        "versions": {"python": platform.python_version(), **versions},
    }


def _format_result(result: Figure | Failure) -> list[str]:
    if isinstance(result, Failure):
        return [result.status, "", ""]
    format_spec = ",.0f" if result.value >= 100 else ".3g"
    return [result.name, format_range([*result.trials] or [result.value], format_spec), result.unit]
