"""provenance.json: the code, libraries and devices that a run started with."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path

from ml_collections import ConfigDict

from repr_jax.config.schema import flatten_config
from repr_jax.utils.files import write_json
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.migrations import FORMAT_VERSION
from repr_jax.workdir.reading import read_optional_json
from repr_jax.workdir.user_code import hash_user_packages, list_user_imports

_LIBRARIES = (
    "repr-jax",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "ale-py",
    "gymnasium",
    "numpy",
    "pillow",
)


def write_provenance(workdir: Path, config: ConfigDict) -> None:
    """Creates provenance.json, or updates it when a run resumes.

    On resuming, `format` is raised to `FORMAT_VERSION`, so that older releases refuse the run. A
    plug-in that has been edited gets its new hash appended, so that reports pool the run with
    neither version.

    Args:
        workdir: The run's directory, which `check_workdir` has accepted.
        config: The run's config, which names its plug-ins.
    """
    path = workdir / "provenance.json"
    provenance = read_optional_json(path, "plugins") or _create_provenance()
    provenance["format"] = FORMAT_VERSION
    plugin_hashes = provenance["plugins"]
    for package, digest in hash_user_packages(list_user_imports(flatten_config(config))).items():
        if package not in plugin_hashes:
            plugin_hashes[package] = digest
        elif not plugin_hashes[package].endswith(digest):
            log_message(f"{package} has been edited since this run started.")
            plugin_hashes[package] += f",{digest}"
    write_json(path, provenance)


def _create_provenance() -> JsonDict:
    import jax  # Deferred, so that commands that import this module start quickly.

    return {
        "format": FORMAT_VERSION,
        "python": platform.python_version(),
        "versions": {name: metadata.version(name) for name in _LIBRARIES},
        "commit": _get_git_commit(),
        "plugins": {},
        "devices": [device.device_kind for device in jax.devices()],
    }


def _get_git_commit() -> str | None:
    """Returns None unless the package is in a Git checkout and Git is installed."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        process = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return process.stdout.strip() or None
