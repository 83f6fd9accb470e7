"""Results as Markdown tables, with the verdicts, and as Figure 8."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.paper.published import DATA_SETS, MODELS, TABLES, Row
from benchmarks.paper.runs import Runs, paper_repeats

_ROUNDING = 5e-6  # Half of the last digit that the paper prints.


def _figures(runs: Runs, row: Row) -> np.ndarray:
    return runs.results(row)[:, 0]


def misses(row: Row, errors: np.ndarray, strict: bool = False) -> bool:
    """Whether a mean retention error is above the paper's by over three standard deviations.

    The paper's figure is itself a mean of 100 other random sets, so the deviation is that of the
    difference between two means. If `strict`, it is that of one mean of 100.
    """
    spread = errors.std(ddof=1) if len(errors) > 1 else 0.0
    deviation = spread * np.sqrt(1 / 100 + (0 if strict else 1 / len(errors)))
    return not errors.mean() <= row.figure + 3 * deviation + _ROUNDING


def _entry(runs: Runs, row: Row) -> str:
    """Ours, then the paper's."""
    figures = _figures(runs, row)
    if not len(figures):
        return ""
    generalizes = isinstance(row.data, str)
    digits = (3 if row.data == "CalHousing" else 1) if generalizes else 4
    ours = "diverged" if np.isnan(figures).any() else f"{figures.mean():.{digits}f}"
    if generalizes and len(figures) > 1:
        ours += f" ± {figures.std(ddof=1):.{digits}f}"
    if not generalizes and misses(row, figures):
        ours = f"**{ours}**"
    notes = [f"n={len(figures)}"] * (len(figures) < paper_repeats(row))
    notes += [f"r={runs.rounds(row)}"] * (runs.rounds(row) < runs.max_rounds)
    return f"{ours} ({row.figure:.{digits}f})" + (f" <sub>{' '.join(notes)}</sub>" if notes else "")


def _places(table: str, row: Row) -> tuple[str, str]:
    """The line and the column in which a row is shown."""
    if table == "3":
        return row.model, str(row.data)
    if table == "4-5":
        return str(row.spacing), row.model
    if table == "1":
        return row.cell, "In a grid" if row.spacing else "Alone"
    return row.cell, f"Grid in {row.dimensions}-D" if row.dimensions else "Alone"


def markdown(runs: Runs, table: str, rows: Sequence[Row]) -> str:
    entries = {_places(table, row): _entry(runs, row) for row in rows}
    lines, columns = (list(dict.fromkeys(names)) for names in zip(*entries, strict=True))
    text = [["Spacing" if table == "4-5" else "Model", *columns], ["---"] * (1 + len(columns))]
    text += [[line, *(entries.get((line, column), "") for column in columns)] for line in lines]
    verdict = _best(runs, rows) if table == "3" else _tally(runs, rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in text) + f"\n\n{verdict}"


def _tally(runs: Runs, rows: Sequence[Row]) -> str:
    done = [(row, errors) for row in rows if len(errors := _figures(runs, row))]
    met, strictly = (sum(not misses(*pair, strict) for pair in done) for strict in (False, True))
    return (
        f"Within three standard deviations, or better: {met} of {len(done)} (strictly, {strictly})."
    )


def _best(runs: Runs, rows: Sequence[Row]) -> str:
    lines = ["| Data | Our best ILL model | The paper's best | Within 3 points (0.02) or better |"]
    lines.append("| --- | --- | --- | --- |")
    for data in DATA_SETS:
        sign, margin, digits = (-1, 0.02, 3) if data == "CalHousing" else (1, 3.0, 1)
        ours = {
            row.model: sign * figures.mean()
            for row in rows
            if row.data == data and row.model.startswith("ILL")
            if len(figures := _figures(runs, row)) and np.isfinite(figures).all()
        }
        if ours:
            best = max(ours, key=ours.__getitem__)
            theirs = max(sign * row.figure for row in TABLES["3"] if row.data == data)
            lines.append(
                f"| {data} | {sign * ours[best]:.{digits}f}, {best} | {sign * theirs:.{digits}f} "
                f"| {'yes' if ours[best] >= theirs - margin else '**no**'} |"
            )
    return "\n".join(lines)


def figure_8(runs: Runs, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    ours, theirs = figure.subplots(1, 2, sharey=True)
    for model, marker in zip(MODELS, "osD^vPX", strict=False):
        rows = [row for row in TABLES["4-5"] if row.model == model]
        spacings = [row.spacing for row in rows]
        style = {"marker": marker, "ms": 4, "lw": 1.2}
        means = [e.mean() if len(e := _figures(runs, row)) else np.nan for row in rows]
        ours.plot(spacings, means, label=model, **style)
        theirs.plot(spacings, [row.figure for row in rows], **style)
    ours.set(title="dill_learn", xlabel="Grid spacing", ylabel="Mean retention error")
    theirs.set(title="The paper", xlabel="Grid spacing")
    for axes in (ours, theirs):
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    figure.savefig(path, dpi=90)
