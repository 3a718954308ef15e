"""Launches the sweep that reproduces a figure of either paper.

    python launch/paper.py PAPER FIGURE DIR [FLAGS OF repr-jax sweep]
    python launch/paper.py thesis 4.4 workdirs/thesis --dry_run

With no arguments it lists the figures.
"""

import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NotRequired, TypedDict


class Figure(TypedDict):
    """An entry of papers.toml."""

    config: str
    conditions: str
    seeds: NotRequired[str]
    directory: NotRequired[str]
    flags: NotRequired[list[str]]
    analyse: NotRequired[bool]


PAPERS: dict[str, dict[str, Figure]] = tomllib.loads(
    Path(__file__).with_name("papers.toml").read_text()
)


def build_commands(figure: Figure, root: Path, flags: list[str]) -> list[list[str]]:
    """Builds the `repr-jax` commands that reproduce a figure.

    Args:
        figure: The figure's entry in papers.toml.
        root: The directory of all sweeps and of their shared teacher cache.
        flags: Additional flags for the sweep.

    Returns:
        The arguments of the sweep, followed by those of each command to run after it.
    """
    if unknown_keys := sorted(figure.keys() - Figure.__annotations__.keys()):
        raise ValueError(f"papers.toml has unknown keys: {', '.join(unknown_keys)}.")
    sweep_directory = root / figure.get("directory", figure["config"])
    sweep = [
        "sweep",
        f"--config={figure['config']}",
        f"--conditions={figure['conditions']}",
        f"--seeds={figure.get('seeds', '0,1,2')}",
        f"--workdir={sweep_directory}",
        f"--teachers={root / 'teachers'}",
        *figure.get("flags", []),
        *flags,
    ]
    directories = [sweep_directory / condition for condition in figure["conditions"].split(",")]
    analyses = []
    if figure.get("analyse"):
        analyses = [["analyse", f"--workdir={directory / 'seed-0'}"] for directory in directories]
    report = ["report", *map(str, directories), f"--output={sweep_directory / 'report'}"]
    return [sweep, *analyses, report]


def main(arguments: list[str]) -> int:
    """Runs the sweep, prints the commands to run after it, and returns the exit code."""
    if len(arguments) < 3 or arguments[1] not in PAPERS.get(arguments[0], ()):
        print(__doc__)
        for paper, figures in PAPERS.items():
            print(f"{paper}: {', '.join(figures)}")
        return 1 if arguments else 0
    paper, figure, root, *flags = arguments
    sweep, *next_commands = build_commands(PAPERS[paper][figure], Path(root), flags)
    exit_code = subprocess.call([sys.executable, "-m", "repr_jax", *sweep])
    if exit_code == 0:
        print("\nAfter the sweep finishes, run:")
        for command in next_commands:
            print(f"  {shlex.join(['repr-jax', *command])}")
    return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
