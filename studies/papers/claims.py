"""A paper's claim, and a verdict that follows from the numbers alone."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from matplotlib.figure import Figure

from ..tables import cell

Rule = Literal["at most", "at least", "above", "near", "within", "same"]
BASELINE_DB = 3.0


@dataclass
class Claim:
    """``ours`` is None if the run diverged. ``slack`` is how far ours may fall short; for "near", it is a factor."""

    section: str
    text: str
    paper: float | bool
    ours: float | bool | None
    wiener: float | None
    reading: str
    rule: Rule = "at most"
    slack: float = 1.0

    @property
    def holds(self) -> bool:
        if self.ours is None:
            return False
        return {
            "at most": self.ours <= self.paper + self.slack,
            "at least": self.ours >= self.paper - self.slack,
            "above": self.ours > self.paper + self.slack,
            "near": self.paper <= self.ours * self.slack and self.ours <= self.paper * self.slack,
            "within": abs(self.ours - self.paper) <= self.slack,
            "same": self.ours == self.paper,
        }[self.rule]

    def row(self) -> dict[str, Any]:
        paper, ours = (("no", "yes")[value] if isinstance(value, bool) else value for value in (self.paper, self.ours))
        return {
            "section": self.section,
            "claim": self.text,
            "paper": f"above {cell(paper)}" if self.rule == "above" else paper,
            "ours": "diverged" if ours is None else ours,
            "Wiener": self.wiener,
            "reading": self.reading,
            "verdict": "holds" if self.holds else "does not hold",
        }


@dataclass
class Findings:
    """What one experiment gives."""

    method: str
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)


def figure_claim(
    section: str, text: str, paper: float, ours: float | None, wiener: float | None, reading: str, *, is_baseline: bool
) -> Claim:
    """The paper's own method may be better here. A baseline that is far better here speaks against the paper."""
    claim = Claim(section, text, paper, ours, wiener, reading)
    return replace(claim, rule="within", slack=BASELINE_DB) if is_baseline else claim


def lead(ours: float | None, rivals: list[float | None]) -> float | None:
    """By how many dB a figure is better than the best of the rivals that did not diverge."""
    best = min((rival for rival in rivals if rival is not None), default=0.0)
    return None if ours is None else round(best - ours, 2) + 0.0  # and never -0
