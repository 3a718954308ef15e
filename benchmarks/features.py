"""The rows of the `features` and `accelerator` groups, most important first."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import limits, whole_runs, workloads
from benchmarks.limits import Workload
from benchmarks.limits import select_size as size
from benchmarks.scheduler import Row

_ATARI, _MINATAR = "atari/boxing", "minatar/asterix"
_TIMEOUT_SECONDS, _SWEEP_TIMEOUT_SECONDS = size(1_200, 150), size(1_200, 270)


def list_rows(group: str, directory: Path, trial_count: int) -> list[Row]:
    """Returns the rows of `group`, which write their files under `directory`."""

    def make_row(
        name: str,
        make: Callable[..., Workload],
        *args: Any,
        trials: int = trial_count,
        **kwargs: Any,
    ) -> Row:
        prepare = partial(limits.prepare_workload, partial(make, *args, **kwargs), trials)
        return Row(name, prepare, _TIMEOUT_SECONDS)

    teacher, generator = workloads.make_teacher, workloads.make_generator
    distillation, pool = workloads.make_distillation, workloads.make_pool
    evaluation, checkpoint = workloads.make_evaluation, workloads.make_checkpoint
    images, warmup = workloads.write_random_images(directory), {"warmup_steps": 64}
    fast_teacher = (teacher, "atari_fast", _ATARI, size(2_048, 65_536))
    wgan = (generator, "atari", _ATARI, size(1, 100))
    emulators = partial(limits.prepare_emulators, _ATARI, trial_count)
    target_rows = [
        Row(limits.EMULATOR_ROW, emulators, _TIMEOUT_SECONDS),
        *(
            make_row(limits.MATMUL_ROW.format(precision), limits.make_matmul, precision)
            for precision in ("float32", "bfloat16")
        ),
        make_row("Q(lambda), atari_fast", *fast_teacher),
        make_row("DQN, atari", teacher, "atari", _ATARI, size(800, 12_000), stm={"dqn": warmup}),
        make_row("WGAN-GP, atari", *wgan),
        make_row("WGAN-GP, atari, bfloat16", *wgan, precision="bfloat16"),
    ]
    feature_rows = [
        make_row("tiles, atari_fast", generator, "atari_fast", _ATARI, size(2, 40)),
        make_row("pool of tiles, atari_fast", pool, "atari_fast", _ATARI, size(100, 5_000)),
        make_row("pool, atari", pool, "atari", _ATARI, size(100, 10_000)),
        make_row("checkpoint save", checkpoint, directory, is_restore=False),
        make_row("checkpoint restore", checkpoint, directory, is_restore=True),
        make_row(
            "actor-critic, atari",
            *(teacher, "atari:ac-repr", _ATARI, size(800, 4_800)),
            stm={"actor_critic": warmup},
        ),
        make_row("Q(lambda), atari_cpu", teacher, "atari_cpu", _ATARI, size(6_144, 12_288)),
        make_row("Q(lambda), minatar", teacher, "minatar:std", _MINATAR, size(51_200, 153_600)),
        make_row("distillation, atari", distillation, "atari", _ATARI, size(480, 4_800)),
        make_row("distillation, minatar", distillation, "minatar", _MINATAR, size(8_192, 24_576)),
        make_row("collection, atari", workloads.make_collection, "atari", _ATARI, size(800, 4_800)),
        make_row("GRIm, minatar", generator, "minatar:grim-repr", _MINATAR, size(100, 400)),
        make_row("DCGAN, images_cpu", generator, "images_cpu:pseudo-rec", images, size(20, 200)),
        make_row("VAE, split_mnist", generator, "split_mnist:dgr", images, size(200, 1_000)),
        make_row("tiles, minatar", generator, "minatar", _MINATAR, size(20, 100)),
        make_row("Fisher, atari", workloads.make_fisher, "atari", _ATARI, size(64, 3_200)),
        make_row("evaluation, atari", evaluation, "atari", _ATARI, 1_500, trials=1),
        make_row("evaluation, atari_cpu", evaluation, "atari_cpu", _ATARI, 1_500, trials=1),
    ]
    if group == "features":
        return [
            *target_rows,
            *feature_rows,
            make_row("report", workloads.make_report, directory),
            make_row("repr-jax --help", workloads.make_command, "--help"),
            make_row("repr-jax list", workloads.make_command, "list"),
        ]
    sweeps = partial(whole_runs.prepare_sweeps, directory)
    peak_memory = partial(whole_runs.prepare_peak_memory, directory)
    return [
        *target_rows,
        Row("seeds, quickstart", sweeps, _SWEEP_TIMEOUT_SECONDS),
        *feature_rows,
        Row("peak memory, atari", peak_memory, _TIMEOUT_SECONDS),
    ]
