"""From what the user named to the files to read."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from dill_learn._data.files.lakehouse import Lakehouse
from dill_learn._data.files.paths import File, expand, folder_columns, locate


def find_files(
    specs: list[str],
    known: Collection[str],
    storage_options: Mapping[str, Any],
    lakehouse: Lakehouse,
    notes: list[str],
) -> list[File]:
    """The files in the order given, each once. Adds to `notes` those that are passed over.

    A `key=value` folder within a spec, as when the shell has expanded a glob, is a column if a
    model has it among its `known` ones; or, for a new model, if its value varies.
    """
    if not specs:
        raise ValueError("No file is named.")
    files: dict[str, File] = {}
    for spec in specs:
        fs, root = locate(spec, storage_options)
        found = lakehouse.whole_table(fs, root, spec)
        if found is None:
            found = lakehouse.only_live(expand(fs, root, spec, notes), notes)
        for file in found:
            if files.setdefault(file.fs.unstrip_protocol(file.path), file) is not file:
                notes.append(f"{file.name} is named more than once, and is read once.")
    lakehouse.finish(bool(files))
    above = [{} if file.entry else dict(folder_columns(file.path)) for file in files.values()]
    keys = set(known) or {
        k for parents in above for k in parents if parents[k] != above[0].get(k, parents[k])
    }
    return [
        replace(
            file,
            constants=tuple(
                (k, v) for k, v in parents.items() if k in keys or (k, v) in file.constants
            ),
        )
        for file, parents in zip(files.values(), above, strict=True)
    ]
