"""The one public error. The engine raises it too, for rows that a model holds already."""


class CheckpointError(ValueError):
    """A checkpoint cannot be read, written or resumed. The message says why, and what to try.

    Examples
    --------
    >>> from dill_learn import CheckpointError, serving
    >>> from pathlib import Path
    >>> _ = Path("model.lattice").write_text("Not an export.")
    >>> try:
    ...     serving.load("model.lattice")
    ... except CheckpointError:
    ...     print("refused")
    refused
    """

    __module__ = "dill_learn"
