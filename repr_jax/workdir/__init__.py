"""The files of a run: checkpoints, migrations, locking, metrics and results."""
