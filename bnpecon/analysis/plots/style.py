"""Colours, lines and labels that all figures share."""

from typing import Any

import pandas as pd

# Okabe and Ito's colours, which colour-blind readers can tell apart; dashes serve in grey print.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_DASHES = ["-", "--", "-.", ":"]


def text(label: Any) -> str:
    """A label that Matplotlib shows as it is, and does not read as mathematics."""
    return str(label).replace("$", r"\$")


def next_style(ax: Any) -> dict[str, str]:
    """The colour and dashes of the next curve on these axes."""
    drawn = sum(line.get_gid() == "curve" for line in ax.lines)
    return {"color": _COLOURS[drawn % len(_COLOURS)], "linestyle": _DASHES[drawn % len(_DASHES)]}


def draw_curve(ax: Any, x: pd.Series, table: pd.DataFrame, label: Any, steps: bool = False) -> str:
    """Draw ``estimate``, with a band if there are limits, and return the colour."""
    style, has_limits = next_style(ax), "lower" in table
    if pd.api.types.is_float_dtype(x):
        shape = {"drawstyle": "steps-mid" if steps else "default"}
        if has_limits:
            shade = {"color": style["color"], "alpha": 0.2, "step": "mid" if steps else None}
            ax.fill_between(x, table["lower"], table["upper"], linewidth=0, **shade)
    else:
        x, shape = x.map(text), {"marker": "o", "linestyle": "none"}
        if has_limits:
            ax.vlines(x, table["lower"], table["upper"], color=style["color"])
    (line,) = ax.plot(x, table["estimate"], gid="curve", linewidth=1.8, **style | shape)
    # A leading space keeps Matplotlib from hiding a label that starts with an underscore.
    line.set_label("" if label is None else " " * str(label).startswith("_") + text(label))
    return style["color"]


def finish(ax: Any, x_label: Any, y_label: Any) -> None:
    """Label the axes, and add a legend if any curve has a name."""
    ax.set(xlabel=text(x_label), ylabel=text(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)


def zero_line(ax: Any) -> None:
    """Mark zero, if what is drawn reaches it."""
    if ax.dataLim.ymin < 0 < ax.dataLim.ymax:
        ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
