"""For MkDocs: put the notebooks, and the other files that the manual links to, in the site."""

import re
from pathlib import Path

import nbformat
from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def on_config(config):
    pages = [f"notebooks/{path.stem}.md" for path in NOTEBOOKS]
    config.nav.insert(1, {"Notebooks": ["notebooks.md", *pages]})


def on_files(files, config):
    def add(name, content):
        if name not in files.src_uris:
            files.append(File.generated(config, name, content=content))

    for path in NOTEBOOKS:
        names = {"unique_key": path.stem}
        text, found = MarkdownExporter().from_notebook_node(nbformat.read(path, 4), names)
        # The theme styles only tables that have no class.
        add(f"notebooks/{path.stem}.md", text.replace(' border="1" class="dataframe"', ""))
        for name, image in found["outputs"].items():
            add(f"notebooks/{name}", image)
    for page in (ROOT / "docs").glob("*.md"):
        for name in _OUTSIDE.findall(page.read_text(encoding="utf-8")):
            if (ROOT / name).is_file() and not name.endswith(".ipynb"):
                add(f"source/{name}.txt", (ROOT / name).read_bytes())


def on_page_markdown(markdown, page, **_):
    """A link that leaves `docs/` works in a clone. In the site it leads to the copy."""

    def moved(link):
        name = link[1]
        if name.endswith(".ipynb"):
            return f"]({name.removesuffix('.ipynb')}.md"
        return f"](source/{name}.txt"

    return markdown if "/" in page.file.src_uri else _OUTSIDE.sub(moved, markdown)
