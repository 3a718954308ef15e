"""Ships the top-level configs/ folder as `repr_jax.configs`; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["repr_jax*"]), "repr_jax.configs"],
    package_dir={"repr_jax": "repr_jax", "repr_jax.configs": "configs"},
)
