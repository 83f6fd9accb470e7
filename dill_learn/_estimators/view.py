"""The HTML view of a fitted model.

It has no script and sets no text or page colour, so it follows a light or dark theme by itself.
Where a viewer strips styles, plain tables remain. All text passes through `_text`.
"""

import html
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from dill_learn._core.printable import printable
from dill_learn._core.units import size_text
from dill_learn._engine.store import Load

_LISTED = 12
_LONGEST = 40
_STYLE = """
.dill-learn{display:inline-block;box-sizing:border-box;max-width:min(100%,62em);padding:.8em 1em;
border:1px solid #8886;border-radius:6px;font:13px/1.5 system-ui,sans-serif;text-align:left}
.dill-learn .dl-call{font:600 13px/1.5 ui-monospace,monospace;overflow-wrap:anywhere}
.dill-learn .dl-parts{display:flex;flex-wrap:wrap;gap:0 2.5em;align-items:flex-start}
.dill-learn .dl-parts table{border:0;border-collapse:collapse;table-layout:auto;width:auto;
margin:.8em 0 0;max-width:min(100%,32em);font:inherit;color:inherit}
.dill-learn .dl-parts caption{caption-side:top;padding:0;margin-bottom:.2em;color:inherit;
border-bottom:1px solid #8886;font-weight:600;text-align:left;white-space:nowrap}
.dill-learn .dl-parts table tbody tr{background:none;border:0}
.dill-learn .dl-parts table tbody tr>*{padding:.05em 0;border:0;max-width:none;text-align:left;
vertical-align:top;white-space:normal;overflow-wrap:anywhere}
.dill-learn .dl-parts table tbody tr>th{padding-right:1em;font-weight:400;opacity:.75;
white-space:nowrap}
"""

Lines = list[tuple[str, str]]


def html_view(estimator: Any) -> str:
    facts, model = estimator.describe(), estimator._fitted
    parts = {
        "Size": _size(facts),
        "Plan": [(name.replace("_", " "), str(value)) for name, value in facts["plan"].items()],
        "Shards": _shards(model.store.loads()),
        "Last checkpoint": _checkpoint(estimator._last_saved, facts["rows"]),
        "Data": _data(facts, getattr(estimator, "classes_", None)),
    }
    # The last two classes keep MathJax from typesetting names that have a dollar sign.
    return (
        f'<style>{_STYLE}</style><div class="dill-learn tex2jax_ignore mathjax_ignore">'
        f'<div class="dl-call">{_text(" ".join(repr(estimator).split()))}</div>'
        f'<div class="dl-parts">{"".join(_table(*part) for part in parts.items())}</div></div>'
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(title: str, lines: Lines) -> str:
    rows = "".join(f"<tr><th>{_text(k)}</th><td>{_text(v)}</td></tr>" for k, v in lines)
    return f"<table><caption>{title}</caption><tbody>{rows}</tbody></table>"


def _short(value: Any) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def _listed(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _LISTED:,} more" if len(values) > _LISTED else ""
    return ", ".join(map(_short, values[:_LISTED])) + more


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _size(facts: dict[str, Any]) -> Lines:
    return [
        ("rows", f"{facts['rows']:,}"),
        ("cells", f"{facts['cells']:,}"),
        ("memory", f"{size_text(facts['nbytes'])} of {size_text(facts['max_memory'])}"),
        *(("coarsened", note) for note in facts["coarsened"][-1:]),
    ]


def _data(facts: dict[str, Any], classes: Any) -> Lines:
    lines = [] if facts["target"] is None else [("target", _short(facts["target"]))]
    if classes is not None:
        lines.append((f"classes ({len(classes):,})", _listed(classes)))
    elif facts["outputs"] > 1:
        lines.append(("targets", f"{facts['outputs']:,}"))
    by_kind = defaultdict(list)
    for name, kind in facts["columns"].items():
        by_kind[kind].append(name)
    return lines + [(_counted(len(v), f"{kind} column"), _listed(v)) for kind, v in by_kind.items()]


def _shards(loads: Iterable[Load]) -> Lines:
    by_worker = defaultdict(list)
    for load in loads:
        by_worker[load.worker or "this process"].append(load)
    lines = [
        (
            _short(worker),
            f"{_counted(len(shards), 'shard')}, "
            f"{_counted(sum(s.n_cells for s in shards), 'cell')}, "
            f"{size_text(sum(s.nbytes for s in shards))}",
        )
        for worker, shards in sorted(by_worker.items())
    ]
    if len(lines) > _LISTED:
        return [*lines[:_LISTED], ("and", _counted(len(lines) - _LISTED, "more worker"))]
    return lines


def _checkpoint(saved: Any, n_rows: int) -> Lines:
    if saved is None:
        return [("saved", "never")]
    time = datetime.fromisoformat(saved.time).astimezone(UTC)
    since = n_rows - saved.rows
    change = f"{abs(since):,} {'learned' if since > 0 else 'unlearned'} since"
    return [
        ("place", saved.location),
        ("saved", f"{time:%Y-%m-%d %H:%M:%S} UTC, generation {saved.generation}"),
        ("rows", f"{saved.rows:,} ({change})" if since else f"{saved.rows:,}"),
    ]
