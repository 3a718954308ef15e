"""Sweeps over conditions, seeds and a grid of overrides, run locally or on Slurm."""

import os

# By default, importing submitit reconfigures `logging`, which closes all of the caller's handlers.
if "SUBMITIT_LOG_LEVEL" not in os.environ:
    os.environ["SUBMITIT_LOG_LEVEL"] = "NOCONFIG"
    try:
        import submitit  # noqa: F401
    finally:
        del os.environ["SUBMITIT_LOG_LEVEL"]  # The jobs keep submitit's log.
