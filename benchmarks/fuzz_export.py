"""Fuzz the export parser: `python -m benchmarks.fuzz_export --seconds 600`.

Each case changes a sound export, and then mends its sizes and checksums, so that the change reaches
the parser. `serving.load` must return or raise `CheckpointError`. Any other error, a hang, a crash
or a gigabyte of new memory is a finding. `--seed N --cases 1` repeats one.
"""

import tempfile
import zlib
from pathlib import Path

import msgpack

from benchmarks.fuzzing import NODES, NUMBERS, arguments, changed_bytes, changed_value, fuzz
from dill_learn import CheckpointError, serving
from dill_learn._export.file import HEADER_BYTES, header
from dill_learn._format.encode import FORMAT


def samples(folder):
    """An export of every kind of plan."""
    from tests.serving.models import MAKERS, fitted

    for name in MAKERS:
        fitted(name)[0].export(path := folder / name)
        yield path


def opened_up(content):
    """The head's three items, and the arrays after it."""
    size = int.from_bytes(content[20:28], "little")
    head = zlib.decompress(content[HEADER_BYTES : HEADER_BYTES + size])
    return msgpack.unpackb(head), content[HEADER_BYTES + size + -size % HEADER_BYTES :]


def changed(items, arrays, rng):
    """What was changed, and the file."""
    what = rng.choice(
        ["rules"] * 6 + ["tables"] * 3 + ["pools", "list", "zlib", "arrays", "header"]
    )
    items, at = list(items), 2 * (what == "tables")
    if what in ("rules", "tables") and rng.random() < 0.15:
        items[at] = changed_bytes(items[at], rng)
    elif what in ("rules", "tables"):
        items[at] = msgpack.packb(changed_value(msgpack.unpackb(items[at]), rng, NODES))
    elif what == "pools":
        items[1] = changed_value(dict(items[1]), rng)
    elif what == "list":
        items = changed_value([items[0], dict(items[1]), items[2]], rng)
    head = zlib.compress(msgpack.packb(items), 0)
    head = changed_bytes(head, rng) if what == "zlib" else head
    body = [head, bytes(-len(head) % HEADER_BYTES)]
    body.append(changed_bytes(arrays, rng) if what == "arrays" else arrays)
    version, size = FORMAT, len(head)
    if what == "header":
        version = rng.choice([0, 1, FORMAT, FORMAT, 99])
        size = rng.choice(NUMBERS) % 2**64
    return what, b"".join([header(version, size, body), *body])


def outcome(content, path):
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    try:
        serving.load(path)
        return "opened"
    except CheckpointError as error:
        return "checksum" if "its checksum" in str(error) else "refused"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--exports", type=Path, nargs="+", help="default: one of each kind of plan")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contents = [path.read_bytes() for path in options.exports or samples(Path(folder))]
        path, sound = Path(folder, "case"), list(map(opened_up, contents))
        assert {outcome(content, path) for content in contents} == {"opened"}

        def case(rng):
            what, content = changed(*rng.choice(sound), rng)
            return what, lambda: outcome(content, path)

        fuzz(options, case)


if __name__ == "__main__":
    main()
