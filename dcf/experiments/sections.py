"""The parts of a report, which show as text, as Markdown or as a page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from dcf.experiments.plots import Panel


@dataclass
class Section:
    """A table, a figure or both."""

    title: str
    note: str = ""
    rows: Sequence[Sequence[str]] = ()  # the first is the header
    panels: Sequence[Panel] = ()
    columns: int = 3  # of panels
    name: str = ""  # of the figure's file

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Section":
        return replace(cls(**saved), panels=[Panel(**panel) for panel in saved["panels"]])

    def markdown(self) -> str:
        lines = [f"| {' | '.join(row)} |" for row in self.rows]
        if lines:
            lines.insert(1, "|---" * len(self.rows[0]) + "|")
        figure = f"![{self.title}]({self.name}.svg)" if self.panels else ""
        return "\n\n".join(filter(None, [f"## {self.title}", self.note, "\n".join(lines), figure]))


def with_spread(values: Sequence[float], digits: int = 3) -> str:
    """The mean and, of several values, the standard deviation."""
    spread = f" ±{stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{fmean(values):.{digits}f}{spread}"
