"""The errors that users see as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UserError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(names) or 'none'}.")
