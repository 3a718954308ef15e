"""Errors that the command line shows as one message, without a traceback."""

import difflib
from collections.abc import Iterable

_MAX_LISTED_NAMES = 12


class UserError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


def make_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> UserError:
    """Builds the error for an unknown name.

    Args:
        kind: What the name identifies, such as "condition".
        name: The name that was given.
        valid_names: The names that exist.

    Returns:
        An error that lists `valid_names`, or only the closest matches if there are many.
    """
    names = sorted(valid_names)
    if len(names) <= _MAX_LISTED_NAMES:
        nearest = difflib.get_close_matches(name, names, n=1)
        suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
        return UserError(f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(names)}.")
    nearest = difflib.get_close_matches(name, names, n=3, cutoff=0)
    return UserError(f"Unknown {kind} {name!r}. Nearest: {', '.join(nearest)}.")
