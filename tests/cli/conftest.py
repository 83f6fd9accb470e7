import pytest

from dill_learn._cli import main


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Run the command in this process, and check its exit status."""

    def run(line, status=0):
        try:
            code = main(line.split() if isinstance(line, str) else line)
        except SystemExit as stop:
            code = stop.code
        result = capsys.readouterr()
        assert code == status, result.err
        return result

    return run
