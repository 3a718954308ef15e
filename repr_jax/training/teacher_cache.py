"""The teacher cache, which lets conditions that differ only after the STM share its training."""

import ast
import hashlib
import inspect
import json
import shutil
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from types import ModuleType

from repr_jax.config.task_entries import TaskEntry
from repr_jax.envs.protocols import EnvFactory
from repr_jax.networks.model import Model
from repr_jax.training.runner import Runner
from repr_jax.training.teacher_file import load_teacher, save_teacher
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import make_directory, write_json
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.reading import read_optional_json
from repr_jax.workdir.status import ACTIVE_STATES, get_status


def compute_fingerprint(config: JsonDict, code: Iterable[object], libraries: Iterable[str]) -> str:
    """Hashes everything that determines a teacher, so that an edit invalidates the cached ones.

    Args:
        config: The config values that matter.
        code: Modules, classes or functions. Their modules are hashed, with the modules of this
            package that those import. Comments, docstrings and formatting are ignored.
        libraries: Distributions whose versions matter.

    Returns:
        16 hexadecimal digits.
    """
    modules: dict[str, ModuleType] = {}
    for root in code:
        _collect_modules(inspect.getmodule(root), modules)
    sources = {name: _normalise_source(module) for name, module in modules.items()}
    versions = {name: metadata.version(name) for name in libraries}
    text = json.dumps([config, sources, versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def load_or_train_teacher(
    path: Path,
    entry: TaskEntry,
    env_factory: EnvFactory,
    train: Callable[[], Model],
    runner: Runner,
    phase: str,
) -> Model:
    """Returns the cached teacher, or trains and caches it.

    Its log lines and training time are cached beside it, so that every run can report them.

    Args:
        path: The teacher's .npz file in the cache.
        entry: Its task.
        env_factory: The task's environment.
        train: Trains the teacher.
        runner: The run that needs it.
        phase: The name of the teacher's phase in the log.

    Returns:
        The teacher.
    """
    make_directory(path.parent, "teacher cache")
    runner.discard_outdated_phase(phase, version=path.name)
    history_path, log, task = path.with_suffix(".json"), runner.state.log, runner.record.task
    teacher, history = None, {}
    if path.exists():
        try:
            history = read_optional_json(history_path, "lines")
            teacher = load_teacher(path, entry.id, env_factory, entry.config).model
            log_message(f"Using the teacher in {path}")
        except UserError as error:
            log_message(f"Training the teacher again. {error}")
    if teacher is None:
        teacher = train()
        lines = log.read_phase(task, phase)
        write_json(history_path, {"lines": lines, "seconds": runner.task_seconds})
        save_teacher(path, teacher, entry.id, env_factory, entry.config)
        log_message(f"Saved the teacher of {entry.name} in {path}")
    else:
        runner.record.seconds["cached_stm"] += history.get("seconds", 0)
        for line in history.get("lines", [])[len(log.read_phase(task, phase)) :]:
            runner.log_metrics(phase, line["step"], line["steps"], line["metrics"])
    # A sweep's job that died while training this teacher has real states in its checkpoints.
    job_workdir = path.with_suffix("")
    if job_workdir.is_dir() and get_status(job_workdir).state not in ACTIVE_STATES:
        shutil.rmtree(job_workdir, ignore_errors=True)
    return teacher


def _collect_modules(module: ModuleType | None, modules: dict[str, ModuleType]) -> None:
    if module is None or module.__name__ in modules:
        return
    modules[module.__name__] = module
    for value in vars(module).values():
        imported = inspect.getmodule(value)
        if imported and imported.__name__.startswith("repr_jax."):
            _collect_modules(imported, modules)


def _normalise_source(module: ModuleType) -> str:
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):  # A notebook has no source file.
        return ""
    for node in ast.walk(tree):
        if hasattr(node, "body") and isinstance(node.body, list):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.unparse(tree)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
