"""The measures of a report, as text and for JSON."""

import math

from dill_learn._core.printable import printable


def finite(measures: dict[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in measures.items()}


def written(number: float) -> str:
    if isinstance(number, int):
        return str(number)
    return f"{number:.4f}" if number == 0 or 1e-4 <= abs(number) < 1e12 else f"{number:.4g}"


def table_text(groups: list[tuple[dict, dict]]) -> str:
    """A line for each group: its names to the left of their columns, its measures to the right."""
    n_names, lines = len(groups[0][0]), [[*groups[0][0], *groups[0][1]]]
    for group, measures in groups:
        names = ["(missing)" if value is None else str(value) for value in group.values()]
        lines.append([*names, *map(written, measures.values())])
    lines = [list(map(printable, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            text.ljust(widths[j]) if j < n_names else text.rjust(widths[j])
            for j, text in enumerate(line)
        )
        for line in lines
    )
