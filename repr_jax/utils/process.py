"""Process-wide configuration and limits. None of it changes a numerical result."""

import contextlib
import ctypes
import gc
import os
import platform
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GIBIBYTE = 2**30
_MEMORY_MAPS_FILE, _MAX_MEMORY_MAPS = Path("/proc/self/maps"), 25_000
_CGROUP_MEMBERSHIP_FILE, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroup v2 and v1.


def configure_process() -> None:
    """Tunes glibc's allocator, enables JAX's compilation cache and bounds the loaded kernels."""
    _configure_malloc()
    _enable_compilation_cache()
    _release_compiled_kernels()


def get_host_memory_limit() -> int:
    """Returns the physical memory in bytes, or a container's or Slurm job's lower cgroup limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in (
        _CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if _CGROUP_MEMBERSHIP_FILE.exists() else ()
    ):
        _, controller, cgroup = line.split(":", 2)
        if name := _LIMIT_FILES.get(controller):
            for ancestor in (Path(cgroup), *Path(cgroup).parents):
                with contextlib.suppress(OSError, ValueError):  # Unlimited is written as "max".
                    limits.append(
                        int(Path(f"{_CGROUP_ROOT}/{controller}{ancestor}", name).read_text())
                    )
    return min(limits)


def _configure_malloc() -> None:
    """Makes glibc reuse freed memory.

    XLA's CPU backend allocates scratch space for every call, which glibc would otherwise map,
    fault in and unmap each time. Blocks over 1 GiB, such as a replay buffer, are still unmapped.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # If glibc rejects this threshold, its default settings are faster.
        if mallopt(_M_MMAP_THRESHOLD, _GIBIBYTE):
            mallopt(_M_TRIM_THRESHOLD, _GIBIBYTE)
            mallopt(_M_ARENA_MAX, 1)


def _enable_compilation_cache() -> None:
    """Caches in the user's cache directory: an untrusted workdir must not supply compiled code."""
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # A cluster's home directory may be read-only.
            cache_directory = platformdirs.user_cache_dir("repr_jax", ensure_exists=True)
            compilation_cache.set_cache_dir(cache_directory)
            compilation_cache.reset_cache()  # The caller may have compiled something already.


def _release_compiled_kernels() -> None:
    """Unloads kernels, as each is a memory mapping and XLA crashes at Linux's limit of 65,530."""
    if (
        _MEMORY_MAPS_FILE.exists()
        and _MEMORY_MAPS_FILE.read_bytes().count(b"\n") > _MAX_MEMORY_MAPS
    ):
        jax.clear_caches()
        gc.collect()
