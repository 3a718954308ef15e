from repr_jax.cli.main import run_cli

run_cli()
