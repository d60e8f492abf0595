"""How work on targets reaches the user. This one prints nothing and consents to nothing."""

from typing import Protocol


class Asker(Protocol):
    """The person at the terminal."""

    def confirm(self, question: str) -> bool: ...
    def secret(self, prompt: str) -> str: ...


class Observer:
    asker: Asker | None = None

    def __init__(self, *, may_install: bool = False) -> None:
        self.may_install = may_install  # system packages, without asking
        self.notes: list[str] = []

    def status(self, target: str, text: str) -> None:
        """What a target is doing now."""

    def note(self, text: str) -> None:
        """Something that the user should know. It is also stored with the run."""
        if text.strip() not in self.notes:
            self.notes.append(text.strip())

    def expect(self, target: str, steps: int) -> None:
        """The size of a target's work."""

    def advance(self, target: str, steps: int) -> None:
        """Steps done since the last call."""
