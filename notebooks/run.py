"""Run notebooks and keep their outputs: `python notebooks/run.py [NOTEBOOK ...]`."""

import json
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

# What differs from one run or machine to the next, and what is shown in its place.
_LOCAL = {
    re.escape(tempfile.gettempdir()) + r"/tmp\w+": "…",
    r"(tcp://)?127\.0\.0\.1:\d+": "a worker",
}


def _is_about_compiling(output: dict) -> bool:
    return output.get("text", "").startswith("dill_learn: compiling")


def run(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        NotebookClient(notebook, record_timing=False, resources=resources).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            outputs = [output for output in cell.outputs if not _is_about_compiling(output)]
            text = json.dumps(outputs)
            for pattern, shown in _LOCAL.items():
                text = re.sub(pattern, shown, text)
            cell.outputs = nbformat.from_dict(json.loads(text))
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(name, flush=True)
        run(Path(name))
