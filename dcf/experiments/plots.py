"""Line charts, for reports, reproductions and benchmarks. Needs the `plot` extra."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dcf.errors import InputError

PANEL_INCHES = 3.6, 2.7
MOST_MARKERS = 30
MOST_TICKS = 6
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
MARKERS = "os^vDPX*"
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # text stays text, which keeps files small
    "svg.hashsalt": "dcf",  # the same chart gives the same file
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
}


@dataclass
class Panel:
    """One pair of axes. A name has the same colour in all the panels of a figure."""

    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Sequence[Any], Sequence[float]]]  # x and y values by name
    levels: Mapping[str, float] = field(default_factory=dict)  # dashed horizontal lines
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    joined: bool = True  # else points only


def draw(panels: Sequence[Panel], columns: int = 3, form: str = "svg") -> bytes:
    """The panels in a grid over one legend, as the bytes of an SVG or PNG file."""
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise InputError("plots need matplotlib; install it, or dcf's `plot` extra") from None

    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    names = list(dict.fromkeys(name for p in panels for name in (*p.lines, *p.levels)))
    size = PANEL_INCHES[0] * max(columns, 1.6), PANEL_INCHES[1] * rows + 0.5
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw an SVG's text
        figure = Figure(size, layout="constrained")
        handles: dict[str, Any] = {}
        for number, panel in enumerate(panels, 1):
            handles |= _fill(figure.add_subplot(rows, columns, number), panel, names)
        if len(names) > 1:
            where = {"loc": "outside lower center", "ncols": max(columns, 2), "frameon": False}
            figure.legend([handles[name] for name in names], names, **where)  # type: ignore[call-overload]
        file = io.BytesIO()
        figure.savefig(file, format=form, dpi=110, metadata={"Date": None})
    return file.getvalue()


def _fill(axes: Any, panel: Panel, names: list[str]) -> dict[str, Any]:
    handles = {}
    for name, (x, y) in panel.lines.items():
        number = names.index(name) % len(COLOURS)
        marker = MARKERS[number] if len(x) <= MOST_MARKERS or not panel.joined else ""
        look = {"color": COLOURS[number], "marker": marker, "markersize": 3.5, "linewidth": 1.3}
        (handles[name],) = axes.plot(x, y, linestyle="-" if panel.joined else "", **look)
    for name, level in panel.levels.items():
        colour = COLOURS[names.index(name) % len(COLOURS)]
        handles[name] = axes.axhline(level, color=colour, linestyle="--", linewidth=1)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, title=panel.title)
    if panel.log_x:
        axes.set_xscale("log")
        _plain_numbers(axes.xaxis)
    if panel.log_y:
        axes.set_yscale("log")
        _plain_numbers(axes.yaxis)
    ticks = {value for x, _ in panel.lines.values() for value in x}
    if panel.joined and len(ticks) <= MOST_TICKS and not any(isinstance(t, str) for t in ticks):
        axes.set_xticks(sorted(ticks), [f"{tick:.4g}" for tick in sorted(ticks)])
        axes.set_xticks([], minor=True)
    axes.grid(alpha=0.25, linewidth=0.5)
    return handles


def _plain_numbers(axis: Any) -> None:
    """The usual labels of a logarithmic axis are formulas, which `STYLE` turns off."""
    from matplotlib.ticker import LogFormatter

    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(LogFormatter(labelOnlyBase=False))
