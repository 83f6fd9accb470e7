"""What the user said about the files, as flags of the command or arguments of `read`."""

import codecs
from dataclasses import dataclass

from dill_learn._data.frames import listed

_CHOICES = {
    "format": ("parquet", "csv", "jsonl", "arff", "libsvm", "excel"),
    "header": (True, False),
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy"),
}
_CHARACTERS = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " ", "none": ""}


@dataclass(frozen=True)
class Options:
    """None leaves a matter to be worked out. `keep_empty` keeps rows that have no value.

    remembered : the names of those that were given for a model's first files, and not for these.
    """

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None
    table_version: str | None = None
    since_version: int | None = None
    remembered: tuple[str, ...] = ()
    keep_empty: bool = False
    part_bytes: int = 16 << 20
    cache_bytes: int = 0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in (None, *choices):
                raise ValueError(f"{name} must be one of {listed(choices)}, not {value!r}.")
        for name in ("skip_rows", "skip_footer", "since_version"):
            value = getattr(self, name) or 0
            if not (isinstance(value, int) and value >= 0):
                raise ValueError(f"{name} must be a whole number of 0 or more, not {value!r}.")
        for name in ("delimiter", "quote", "escape"):
            value = _CHARACTERS.get(getattr(self, name), getattr(self, name))
            if value and not (len(value) == 1 and value.isascii() and value not in "\r\n"):
                raise ValueError(f"{name} must be one ASCII character, not {value!r}.")
            object.__setattr__(self, name, value or ("" if name == "quote" else None))
        try:
            "a".encode(self.encoding or "ascii")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not a known encoding.") from None
        if self.encoding:
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        marks = dict.fromkeys(str(mark).strip() for mark in self.missing)
        object.__setattr__(self, "missing", tuple(marks))
