"""Which format a file is in, judged by its content."""

import re

from dill_learn._data.files.arff import Arff
from dill_learn._data.files.base import SourceFile, Span, naming
from dill_learn._data.files.delimited import Delimited
from dill_learn._data.files.jsonl import JsonLines
from dill_learn._data.files.libsvm import Libsvm, is_libsvm_line
from dill_learn._data.files.lines import UNPACKERS, TextSource
from dill_learn._data.files.options import Options
from dill_learn._data.files.parquet import Parquet
from dill_learn._data.files.paths import WORKBOOK_SUFFIXES, File
from dill_learn._data.files.workbook import Workbook
from dill_learn._data.matrix import MAX_COLUMNS

_FORMATS = {"parquet": Parquet, "csv": Delimited, "jsonl": JsonLines, "arff": Arff}
_FORMATS |= {"libsvm": Libsvm, "excel": Workbook}
_UNKNOWN = (
    "it is not Parquet, CSV, TSV, JSON Lines, ARFF or LIBSVM. The name of a workbook must end in "
    f".xlsx or the like, and that of a compressed file in one of {', '.join(UNPACKERS)}. Unpack "
    "other archives first."
)


def open_source(
    file: File, options: Options, expected: frozenset[str]
) -> tuple[SourceFile, list[Span]]:
    with naming(file):
        if file.entry:
            source = file.entry.source(file, options)
        else:
            source = _FORMATS[_format_of(file, options)](file, options)
        spans = source.open(expected)
        if len(source.names) > MAX_COLUMNS + 1:
            raise ValueError(
                f"it has {len(source.names):,} columns, and the limit is {MAX_COLUMNS:,}."
            )
    return source, spans


def _is_json_list(line: str) -> bool:
    return re.fullmatch(r"\[[^\[\]]*,[^\[\]]*\],?", line) is not None


def _format_of(file: File, options: Options) -> str:
    first_bytes = file.first_bytes()
    if first_bytes.startswith(b"PAR1"):
        return "parquet"
    # Many programs write text under the name of a workbook, which is a zip or an OLE file.
    if file.suffix in WORKBOOK_SUFFIXES and first_bytes.startswith((b"PK", b"\xd0\xcf")):
        return "excel"
    if options.format:
        return options.format
    try:
        lines = [line.strip() for line in TextSource(file, options).head_lines(2000)]
    except UnicodeDecodeError as error:
        if b"\x00" not in error.object:
            raise
        raise ValueError(_UNKNOWN) from None
    head = "".join(lines)[:4096]
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", head)) > len(head) / 20:
        raise ValueError(_UNKNOWN)
    lines = [line for line in lines if line and not line.startswith(("%", "#", "//", "```"))][:20]
    top = "".join(line[:100] for line in lines[:3])
    if top.lower().startswith(("@relation", "@attribute")):
        return "arff"
    if re.match(r'\[?\s*\{\s*["}]', top):
        return "jsonl"
    if re.match(r"\[\s*\[", top) or (lines and all(map(_is_json_list, lines))):
        raise ValueError("it holds JSON arrays. Write each row as an object, or as CSV.")
    if any(re.match(r"\d+(,\d+)+( \d+:[-+.\de]+){2,}$", line) for line in lines):
        raise ValueError("it is LIBSVM with several labels for a row, and only one can be learned.")
    if re.match(r"<(!doctype|html|\?xml)", top, re.IGNORECASE):
        raise ValueError("it is a web page or XML, not a table.")
    pairs = [line for line in lines if ":" in line and is_libsvm_line(line)]
    return "libsvm" if pairs and is_libsvm_line(lines[0]) and not options.delimiter else "csv"
