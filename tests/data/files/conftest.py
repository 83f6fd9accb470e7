from types import SimpleNamespace

import pandas as pd
import pytest

from dill_learn._data.files.dataset import ColumnRequest, Dataset
from dill_learn._data.files.options import Options


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read(tmp_path):
    """Write each content to a file of its own, and read them all as the command would."""

    def read(*contents, specs=(), kinds=None, suffix="", **options):
        paths = [tmp_path / f"file{i}{suffix}" for i in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        data = Dataset([path.name for path in paths] + list(specs), Options(**options))
        kinds = dict.fromkeys(data.names) | (kinds or {})
        table = data.table(ColumnRequest(kinds))
        parts = [part.read(list(table.columns.values())) for part in table.parts]
        frame = pd.concat(parts, ignore_index=True)
        lists = {n: [None if pd.isna(v) else v for v in frame[n]] for n in frame}
        return SimpleNamespace(frame=frame, lists=lists, notes=" ".join(data.notes), table=table)

    return read
