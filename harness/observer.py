"""How work on targets reaches the user. This one prints nothing and consents to nothing."""

from harness.boards.transport import Asker


class Observer:
    asker: Asker | None = None
    may_install = False  # system packages, without asking

    def __init__(self) -> None:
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
