"""Which format a file is in, judged by its content."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from dill_learn._cli.files.arff import Arff
from dill_learn._cli.files.base import Options, Source, Span
from dill_learn._cli.files.delimited import Delimited
from dill_learn._cli.files.jsonl import JsonLines
from dill_learn._cli.files.libsvm import Libsvm, is_libsvm_line
from dill_learn._cli.files.lines import head_lines
from dill_learn._cli.files.parquet import Parquet
from dill_learn._cli.files.paths import File
from dill_learn._cli.files.streams import first_bytes
from dill_learn._data import MAX_COLUMNS

_FORMATS = {"parquet": Parquet, "csv": Delimited, "jsonl": JsonLines, "arff": Arff}
_FORMATS |= {"libsvm": Libsvm}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowInvalid)


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in reading it."""
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(
            f"Cannot read {file.name}: it is damaged or cut short ({error})."
        ) from None
    except UnicodeError as error:
        raise ValueError(f"Cannot read {file.name}: {error}. See --encoding.") from None
    except (ValueError, OSError) as error:
        raise ValueError(f"Cannot read {file.name}: {error}") from None


def open_source(
    file: File, options: Options, expected: frozenset[str]
) -> tuple[Source, list[Span]]:
    with naming(file):
        source = _FORMATS[options.format or _format_of(file, options)](file, options)
        spans = source.open(expected)
        if len(source.names) > MAX_COLUMNS + 1:
            raise ValueError(
                f"it has {len(source.names):,} columns, and the limit is {MAX_COLUMNS:,}."
            )
    return source, spans


def _is_json_list(line: str) -> bool:
    return re.fullmatch(r"\[[^\[\]]*,[^\[\]]*\],?", line) is not None


def _format_of(file: File, options: Options) -> str:
    if first_bytes(file).startswith(b"PAR1"):
        return "parquet"
    lines = [line.strip() for line in head_lines(file, options, 2000)]
    head = "".join(lines)[:4096]
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", head)) > len(head) / 20:
        if head[257:262] == "ustar" or first_bytes(file).startswith(b"\x1f\x9d"):
            raise ValueError("it is a tar or .Z archive. Unpack it first.")
        raise ValueError("it is not Parquet, CSV, TSV, JSON Lines, ARFF or LIBSVM.")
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
