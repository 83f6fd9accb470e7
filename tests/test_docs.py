"""Every `python` block of the README and the manual runs, and every link leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dill_learn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    # As in a notebook, and unlike in a script, worker processes do not import it again.
    run = subprocess.run(
        [sys.executable, "-c", code_of(page)], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_reference_has_every_public_name():
    names = list(dill_learn.__all__)
    for module in dill_learn._MODULES:
        names += getattr(dill_learn, module).__all__
    for kind in (dill_learn.LatticeClassifier, dill_learn.LatticeRegressor):
        names += [name for name in dir(kind) if not re.match(r"_|[gs]et_", name)]
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in names if not re.search(rf"(`|^){name}\b", reference, re.M)] == []
