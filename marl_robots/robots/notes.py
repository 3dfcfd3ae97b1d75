"""The record of every way in which a simulated robot differs from its file."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Kind = Literal["added", "repaired", "dropped", "assumed"]


class Note(NamedTuple):
    kind: Kind
    text: str


class Notes(list[Note]):
    def add(self, kind: Kind, text: str) -> None:
        self.append(Note(kind, text))

    def add_for(self, names: Iterable[str], kind: Kind, text: str) -> None:
        """One note that lists `names` in place of the {} in `text`, if there are any."""
        if listed := ", ".join(dict.fromkeys(names)):
            self.add(kind, text.format(listed))
