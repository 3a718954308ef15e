import os

import jax
import pytest

from repr_jax.utils.process import configure_process


def pytest_configure(config):
    """Compilation is most of the suite's time, so all workers and subprocesses share one cache.

    It is in .pytest_cache, and `pytest --cache-clear` empties it. The tests' networks are so small
    that LLVM's optimisation would take longer than it saves.
    """
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    options = {
        "jax_compilation_cache_dir": str(config.cache.mkdir("jax")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in options.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(autouse=True)
def _configure_process():
    configure_process()


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture(scope="session")
def teachers(tmp_path_factory):
    return tmp_path_factory.mktemp("teachers")
