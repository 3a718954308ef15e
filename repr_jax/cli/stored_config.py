"""The config for `repr-jax train --workdir=DIR` without `--config`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from repr_jax.config.resolution import override_config, validate_config
from repr_jax.config.schema import flatten_config
from repr_jax.utils.errors import UserError
from repr_jax.workdir.reading import read_config, read_latest_results
from repr_jax.workdir.user_code import check_trusted, list_user_imports, resolve_trust


def resolve_stored_config(
    workdir: Path, overrides: Mapping[str, str], trust: Sequence[str]
) -> ConfigDict:
    """Reads a run's config.json and applies overrides. Imports nothing that the config names.

    Args:
        workdir: The directory of an existing run.
        overrides: The `--config.KEY` flags. Training checks later that they are compatible with
            the run.
        trust: The packages whose parts and environments the stored config may name, and the config
            files that define its objects.

    Returns:
        The validated config.

    Raises:
        UserError: If `workdir` holds no run, an override is invalid, or the stored config names a
            module that is not in `trust`.
    """
    if not (workdir / "config.json").is_file():
        raise UserError(
            f"There is no run to resume in {workdir}: it has no config.json. To start one, give"
            " --config. `repr-jax list` shows the configs."
        )
    if "condition" in overrides:
        raise UserError(
            f"--config.condition cannot change the run in {workdir}. For another condition, give"
            " --config=NAME:CONDITION and a new --workdir."
        )
    read_latest_results(workdir)  # Reports a newer format as such, rather than as unknown keys.
    stored_config = validate_config(read_config(workdir))
    config = override_config(stored_config, overrides)
    # Validation canonicalises task ids, so another spelling of gym/ cannot hide a module.
    stored_imports = list_user_imports(flatten_config(stored_config))
    trusted_names = resolve_trust(trust)
    for name in list_user_imports(flatten_config(config)):
        if name in stored_imports:
            check_trusted(name, trusted_names)
    return config
