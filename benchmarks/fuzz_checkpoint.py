"""Fuzz the checkpoint parser: `python -m benchmarks.fuzz_checkpoint --seconds 600`.

Each case changes one file of a sound checkpoint, and then mends every size and checksum above it,
so that the change reaches the parser. `load` must return or raise `CheckpointError`. Any other
error, a hang, a crash or a gigabyte of new memory is a finding. `--seed N --cases 1` repeats one.
"""

import hashlib
import json
import tempfile
from pathlib import Path

import fsspec
import msgpack
from numcodecs import Zstd

from benchmarks.fuzzing import NODES, arguments, changed_bytes, changed_value, fuzz, places
from dill_learn import CheckpointError, generations, load
from dill_learn._checkpoint.documents import _group

KEPT = Path(__file__).parents[1] / "tests" / "checkpoint" / "kept" / "release-1"
URL = "memory://fuzz"


def files_of(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def samples(pattern):
    """Each kept checkpoint in format 1, and saved again in the current format."""
    for path in sorted(KEPT.glob(f"{pattern}.zarr")):
        yield files_of(path)
        with tempfile.TemporaryDirectory() as folder:
            load(path).save(folder, tag="first")
            yield files_of(Path(folder))


def body_of(data):
    return json.loads(data)["attributes"]["dill_learn"]


def put(files, name, data):
    """Write a file, and seal again each document that lists it."""
    old, files[name] = hashlib.sha256(files[name]).hexdigest(), data
    size, new = len(data), hashlib.sha256(data).hexdigest()
    for other in [n for n in files if n.count("/") < 2 and n != name and old.encode() in files[n]]:
        holder = [body_of(files[other])]
        for parent, key in places(holder):
            if parent[key] == old:
                parent[key], parent["size" if isinstance(parent, dict) else 0] = new, size
        put(files, other, _group(holder[0]))


def changed_tree(tree, rng):
    if rng.random() < 0.15:
        return changed_bytes(tree, rng)
    return msgpack.packb(changed_value(msgpack.unpackb(tree), rng, NODES))


def change_tree(files, record, changed):
    name = f"{record}/tree/zarr.json"
    array = json.loads(files[name])
    chunks = sorted(n for n in files if n.startswith(f"{record}/tree/c."))
    tree = changed(b"".join(bytes(Zstd().decode(files[n])) for n in chunks)[: array["shape"][0]])
    array["shape"] = array["chunk_grid"]["configuration"]["chunk_shape"] = [len(tree)]
    put(files, name, json.dumps(array).encode())
    put(files, chunks[0], Zstd().encode(tree))


def change(files, rng):
    """Returns what was changed."""
    last = max(name for name in files if name.startswith("generation-"))
    # By what they hold, since their names are drawn at random as they are saved.
    records = [p[key] for p, key in places([body_of(files[last])]) if key == "folder"]
    record = rng.choice(records)
    inside = sorted(n for n in files if n.startswith(f"{record}/") and n.count("/") == 2)
    what = rng.choice(["tree"] * 6 + ["document"] * 2 + ["array", "chunk"])
    if what == "tree":
        change_tree(files, record, lambda tree: changed_tree(tree, rng))
    elif what == "document":
        name = rng.choice(["zarr.json", last, f"{record}/zarr.json"])
        put(files, name, _group(changed_value(body_of(files[name]), rng)))
    elif what == "array":
        name = rng.choice([n for n in inside if n.endswith(".json")])
        put(files, name, json.dumps(changed_value(json.loads(files[name]), rng)).encode())
    else:
        name = rng.choice([n for n in inside if "/c." in n])
        put(files, name, changed_bytes(files[name], rng))
    return what


def outcome(files, generation):
    fs = fsspec.filesystem("memory")
    for name in fs.find(URL):
        fs.rm_file(name)
    for name, data in files.items():
        fs.pipe_file(f"{URL}/{name}", data)
    try:
        generations(URL) if generation == "list" else load(URL, generation=generation)
        return "opened"
    except CheckpointError as error:
        return "checksum" if "SHA-256" in str(error) or "swapped:" in str(error) else "refused"
    except FileNotFoundError as error:
        if "No save to" not in str(error):
            raise
        return "refused"


def main():
    parser = arguments(__doc__)
    parser.add_argument("--samples", default="*", help="a pattern for the kept checkpoints")
    options = parser.parse_args()
    sound = list(samples(options.samples))
    assert {outcome(files, g) for files in sound for g in (None, "list")} == {"opened"}

    def case(rng):
        files = dict(rng.choice(sound))
        what = change(files, rng)
        last = int(max(name for name in files if name.startswith("generation-"))[11:17])
        generation = rng.choice([None] * 8 + [last, "previous", "first", "list"])
        return what, lambda: outcome(files, generation)

    fuzz(options, case)


if __name__ == "__main__":
    main()
