"""What the demo measured, as a table and as a picture."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Run(NamedTuple):
    """One learner's errors in minutes, by each flight's day, and its CPU seconds."""

    name: str
    errors: pd.Series
    fit_seconds: float
    daily_seconds: list[float]


def table(runs: list[Run]) -> str:
    lines = [
        f"{'':<22}{'error, minutes':>16}{'CPU seconds':>32}",
        f"{'':<22}{'mean':>8}{'RMS':>8}{'first fit':>14}{'each later day':>18}",
    ]
    for run in runs:
        mean, rms = run.errors.abs().mean(), np.sqrt(np.mean(run.errors**2))
        seconds = f"{run.fit_seconds:>14.2f}{np.mean(run.daily_seconds):>18.2f}"
        lines.append(f"{run.name:<22}{mean:>8.2f}{rms:>8.2f}{seconds}")
    return "\n".join(lines)


def draw(runs: list[Run], path: Path) -> None:
    """Each day's error, and the CPU time that the first two runs have used by each day."""
    from matplotlib.dates import DateFormatter, DayLocator
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    errors, costs = figure.subplots(1, 2, width_ratios=[3, 2])
    styles: list[dict] = [
        {"color": "C0", "linewidth": 2.2, "zorder": 3},
        {"color": "C1", "linewidth": 2.2},
        {"color": "0.35", "linewidth": 1},
        {"color": "0.6", "linewidth": 1, "linestyle": "--"},
    ]
    for run, style in zip(runs, styles, strict=True):
        by_day = run.errors.abs().groupby(level=0).mean()
        errors.plot(by_day, label=f"{run.name}: {run.errors.abs().mean():.2f}", **style)
    for run, style in zip(runs[:2], styles, strict=False):
        used = np.cumsum([run.fit_seconds, *run.daily_seconds])
        label = f"{run.name}: {np.mean(run.daily_seconds):.2f} a day"
        costs.plot(run.errors.index.unique(), used, label=label, **style)
    errors.set_title("Mean error of tomorrow's flight times, in minutes", loc="left")
    costs.set_title("CPU seconds so far, with the first fit", loc="left")
    errors.set_ylim(0, 1.3 * errors.get_ylim()[1])  # Room for the legend.
    costs.set_ylim(0, 1.2 * costs.get_ylim()[1])
    for ax, n_columns in ((errors, 2), (costs, 1)):
        ax.xaxis.set_major_locator(DayLocator([1, 8, 15, 22, 29]))
        ax.xaxis.set_major_formatter(DateFormatter("%d %b"))
        ax.margins(x=0.02)
        ax.legend(loc="upper left", ncols=n_columns, frameon=False)
        ax.grid(axis="y", alpha=0.3)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
