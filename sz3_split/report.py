"""What a command has to tell the user, beside its figures."""

from dataclasses import dataclass, field

from sz3_split.results import ExactVariable


@dataclass
class Report:
    """One for each command, which hands it to every step. It keeps each text once, in order."""

    notes: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    left_exact: list[ExactVariable] = field(default_factory=list)

    def note(self, *texts: str) -> None:
        """How the input was understood, or what was done."""
        self.notes |= dict.fromkeys(texts)

    def warn(self, *texts: str) -> None:
        """What may not be as the user meant it."""
        self.warnings |= dict.fromkeys(texts)
