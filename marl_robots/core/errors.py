"""The one error type for mistakes that a user can put right."""

import difflib
from collections.abc import Iterable

MAX_LISTED_NAMES = 30


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> UserError:
    """An error for a name that does not exist, with the nearest one and the choices."""
    choices = list(valid)
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(choices[:MAX_LISTED_NAMES]) or "none"
    if len(choices) > MAX_LISTED_NAMES:
        listed += ", ..."
    return UserError(f"Unknown {kind} {name!r}.{hint} The choices are: {listed}.")


def check_format(found: object, newest: int, what: object) -> None:
    """Refuse a stored file whose format version this release cannot read."""
    if type(found) is not int or found < 1:
        raise UserError(f"{what} has the format {found!r}; expected a whole number like {newest}.")
    if found > newest:
        raise UserError(
            f"{what} has format {found}, but this release reads up to {newest}. "
            "Upgrade marl-robots."
        )
