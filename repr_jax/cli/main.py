"""Continual learning by pseudo-rehearsal.

  repr-jax train   --config=NAME_OR_FILE[:CONDITION] --workdir=DIR [--config.KEY=VALUE ...]
                   [--teachers=DIR] [--smoke]
  repr-jax train   --workdir=DIR [--config.tasks=a,b,c] [--teachers=DIR] [--trust=MODULE]
  repr-jax eval    --workdir=DIR [--video] [--config.eval.KEY=VALUE ...] [--trust=MODULE]
  repr-jax analyse --workdir=DIR [--config.analysis.KEY=VALUE ...] [--trust=MODULE]
  repr-jax sweep   --config=NAME_OR_FILE --conditions=a,b --seeds=0,1,2 --workdir=DIR
                   [--grid.KEY=x,y] [--parallel=N | --slurm.KEY=VALUE] [--dry_run] [--smoke]
  repr-jax status  DIR [DIR ...]
  repr-jax report  DIR [DIR ...] [--output=DIR] [--baseline=NAME] [--nopick] [--nopictures]
                   [--order=a,b] [--names.CONDITION=TEXT] [--upper_bounds=a,b] [--spread=interval]
  repr-jax list

Run the same command again to resume. Without --config, train resumes from the config stored in
DIR, and a longer --config.tasks appends tasks to the run.
"""

import errno
import functools
import inspect
import signal
import sys

from absl import app, flags, logging

from repr_jax.cli.commands import COMMANDS, DottedFlags
from repr_jax.config.env_options import parse_option_flags
from repr_jax.config.schema import SCHEMA
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.files import RECOVERY_HINT
from repr_jax.utils.signals import RunInterrupted

flags.DEFINE_string("config", "", "A built-in config or a .py file, with an optional :CONDITION.")
flags.DEFINE_string(
    "workdir", "", "The directory for the checkpoints and results of a run or sweep."
)
flags.DEFINE_string("teachers", "", "The directory of a teacher cache to share between runs.")
flags.DEFINE_bool("smoke", False, "Minimise every budget, to test a config in a minute.")
flags.DEFINE_bool("video", False, "eval: record a video of one episode per task.")
flags.DEFINE_list(
    "trust", [], "train, eval, analyse: modules or config files that a stored config may run."
)
flags.DEFINE_string("conditions", "", "sweep: comma-separated conditions, as in std,reh.")
flags.DEFINE_string("seeds", "", "sweep: comma-separated seeds or ranges, as in 0,1,2 or 0-2.")
flags.DEFINE_integer("parallel", 1, "sweep: the number of concurrent local jobs.", lower_bound=1)
flags.DEFINE_integer(
    "seeds_per_process",
    None,
    "sweep: the most seeds to map with vmap. By default all on an accelerator, and 1 on a CPU.",
    lower_bound=1,
)
flags.DEFINE_bool("slurm", False, "sweep: submit to Slurm. Any --slurm.KEY=VALUE implies it.")
flags.DEFINE_bool("dry_run", False, "sweep: only list the jobs and their estimated disk usage.")
flags.DEFINE_string(
    "output", "", "report: the output directory, by default DIR/report, or ./report for many DIRs."
)
flags.DEFINE_string("baseline", "", "report: the condition to compute differences from.")
flags.DEFINE_bool("pick", True, "report: show only the best grid point of each condition.")
flags.DEFINE_bool("pictures", True, "report: include samples from the generators.")
flags.DEFINE_string("spread", "std", "report: std for mean ± standard deviation, or interval.")
flags.DEFINE_list("order", [], "report: the conditions of the first rows, in order.")
flags.DEFINE_list(
    "upper_bounds", None, "report: the conditions that are never bold. By default joint and reh."
)

# The command parameter for each --PREFIX.KEY flag. The valid keys depend on the config, so these
# flags are removed from argv before absl parses it.
_DOTTED_PARAMETERS = {
    "config": "overrides",
    "grid": "grid",
    "slurm": "slurm_flags",
    "names": "names",
}
_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def run_cli() -> None:
    """Runs the command in `sys.argv`. Exits with a message and no traceback on expected errors."""
    if {"-h", "--help"} & set(sys.argv):  # absl's --help would describe the launcher script.
        print(__doc__, flags.FLAGS.module_help(__name__), sep="")
        return
    try:
        argv, dotted_flags = _extract_dotted_flags(sys.argv)
        app.run(functools.partial(_dispatch_command, dotted_flags), argv, flags_parser=_parse_flags)
    except UserError as error:
        sys.exit(f"repr-jax: {error}")
    except OSError as error:
        if error.errno not in _DISK_ERRNOS:
            raise
        sys.exit(f"repr-jax: {error}. {RECOVERY_HINT}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit(
            "repr-jax: Out of memory. Free memory and run the same command, or use a new workdir"
            f" with a lower memory.pool_size, replay_size or batch_size. {error}"
        )
    except RunInterrupted as interruption:
        print("Saved and stopped. The same command resumes.", file=sys.stderr)
        sys.exit(128 + interruption.signal_number)
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _dispatch_command(dotted_flags: dict[str, DottedFlags], argv: list[str]) -> None:
    """Calls the command `argv[1]` with the flags that match its parameters, and rejects others."""
    if len(argv) < 2:
        raise UserError(f"Give a command.\n\n{__doc__}")
    name, *directories = argv[1:]
    if name not in COMMANDS:
        raise make_unknown_name_error("command", name, COMMANDS)
    parameters = inspect.signature(COMMANDS[name]).parameters

    arguments = {flag.name: flag.value for flag in _get_module_flags()}
    given_flags = {flag.name: flag.name for flag in _get_module_flags() if flag.present}
    for prefix, parameter in _DOTTED_PARAMETERS.items():
        arguments[parameter] = dotted_flags[prefix]
        if dotted_flags[prefix]:
            given_flags[parameter] = f"{prefix}.KEY"
    for parameter, flag_name in given_flags.items():
        if parameter not in parameters:
            raise UserError(f"{name} takes no --{flag_name}. `repr-jax --help` shows its flags.")
    arguments["directories"] = directories
    if directories and "directories" not in parameters:
        raise UserError(f"Unexpected argument {directories[0]!r}. Use flags, as in --workdir=DIR.")

    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.FATAL)  # Orbax logs every save, and every error twice.
    COMMANDS[name](**{parameter: arguments[parameter] for parameter in parameters})


def _get_module_flags() -> list[flags.Flag]:
    return flags.FLAGS.get_flags_for_module(__name__)


def _extract_dotted_flags(argv: list[str]) -> tuple[list[str], dict[str, DottedFlags]]:
    """Returns `argv` without its `--PREFIX.KEY` flags, and those flags by prefix."""
    remaining_argv = []
    dotted_flags: dict[str, DottedFlags] = {prefix: {} for prefix in _DOTTED_PARAMETERS}
    arguments = iter(argv)
    for argument in arguments:
        flag_name, separator, value = argument.partition("=")
        prefix, _, key = flag_name.removeprefix("--").partition(".")
        if not (flag_name.startswith("--") and prefix in dotted_flags and key):
            remaining_argv.append(argument)
            continue
        if not separator:
            next_argument = next(arguments, None)
            if next_argument is None or next_argument.startswith("--"):
                raise UserError(f"{argument} needs a value: {argument}=VALUE.")
            value = next_argument
        dotted_flags[prefix][key] = value
    dotted_flags["config"] = parse_option_flags(dotted_flags["config"])
    return remaining_argv, dotted_flags


def _parse_flags(argv: list[str]) -> list[str]:
    try:
        return flags.FLAGS(argv)
    except flags.UnrecognizedFlagError as error:
        flag_names = [flag.name for flag in _get_module_flags()]
        flag_names += [f"config.{key}" for key in {"tasks"}.union(*SCHEMA.values())]
        raise make_unknown_name_error("flag", error.flagname, flag_names) from None
    except flags.Error as error:
        raise UserError(str(error)) from None
