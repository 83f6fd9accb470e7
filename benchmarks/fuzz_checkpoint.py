"""Fuzz the checkpoint parser: `python -m benchmarks.fuzz_checkpoint --seconds 600`.

Each case changes one file of a sound checkpoint, and then mends every size and checksum above it,
so that the change reaches the parser. `load` must return or raise `CheckpointError`. Any other
error, a hang, a crash or a gigabyte of new memory is a finding. `--seed N --cases 1` repeats one.
"""

import argparse
import faulthandler
import hashlib
import itertools
import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import fsspec
import msgpack
import psutil
from numcodecs import Zstd

from dill_learn import CheckpointError, generations, load
from dill_learn._checkpoint.documents import _group

KEPT = Path(__file__).parents[1] / "tests" / "checkpoint" / "kept" / "release-1"
URL, CPU_SECONDS, BYTES = "memory://fuzz", 10, 2**30
NUMBERS = [0, 1, -1, 2, 255, 2**16, 2**28, 2**31, 2**40, 2**63 - 1, -(2**63), 2**64 - 1]
TEXTS = [
    "",
    "..",
    "../x",
    "/",
    "*",
    "\0",
    "O",
    "T",
    "<U0",
    "S999999999",
    "(99999,99999)f8",
    "1e999999999",
]
OTHERS = [None, True, 0.5, 1e308, float("nan"), [], {}, [[]], {"": None}]
# What the samples happen not to hold.
NODES = [
    ["value", "bytearray", b"a"],
    ["value", "range", 0, 9, 1],
    ["value", "fraction", "1/3"],
    ["value", "decimal", "1.5"],
    ["value", "zone", "Europe/Oslo"],
    ["value", "period", 1, "M"],
    ["value", "date", "2024-02-29"],
    ["objects", "|O", [2], "a", None],
    ["scalar", "<f8", bytes(8)],
    ["array", [["a"], [["<f8", [1], 0]], 8, False], [1], "C", bytes(8)],
    ["array", "<f8", [0, 3], "C", b""],
    ["set", 1],
    ["int", "0xff"],
    ["same", 0],
    ["object", 0],
]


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


def places(value):
    """Each container below a value, with each of its keys."""
    for key in range(len(value)) if isinstance(value, list) else list(value):
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def changed_value(value, rng, extras=()):
    holder = [value]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        found = list(places(holder))
        (parent, key), (donor, their_key) = rng.choice(found), rng.choice(found)
        old, way = parent[key], rng.randrange(7)
        if way == 0 and parent is not holder:
            del parent[key]
        elif way == 1:
            parent[key] = msgpack.unpackb(msgpack.packb(donor[their_key]))  # A copy.
        elif way == 2 and extras:
            node = msgpack.unpackb(msgpack.packb(rng.choice(extras)))
            parent[key] = changed_value(node, rng) if rng.random() < 0.8 else node
        elif way < 5 and type(old) is int:
            parent[key] = rng.choice([*NUMBERS, max(old - 1, 0), min(old + 1, 2**63)])
        elif way < 5 and type(old) is bytes:
            parent[key] = changed_bytes(old, rng)
        else:
            parent[key] = msgpack.unpackb(
                msgpack.packb(rng.choice(rng.choice([NUMBERS, TEXTS, OTHERS])))
            )
    return holder[0]


def changed_bytes(data, rng):
    at = rng.randrange(min(len(data), rng.choice([16, 2**30])) + 1)
    new = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff" * 8, b"", b"\x91" * 2000])
    return data[:at] + new + rng.choice([data[at + len(new) :], data[at + 1 :], data[at:], b""])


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


def change_tree(files, record, rng):
    name = f"{record}/tree/zarr.json"
    array = json.loads(files[name])
    chunks = sorted(n for n in files if n.startswith(f"{record}/tree/c."))
    tree = b"".join(bytes(Zstd().decode(files[n])) for n in chunks)[: array["shape"][0]]
    if rng.random() < 0.15:
        tree = changed_bytes(tree, rng)
    else:
        tree = msgpack.packb(changed_value(msgpack.unpackb(tree), rng, NODES))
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
        change_tree(files, record, rng)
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


class Hang(BaseException):
    pass


def outcome(files, generation):
    fs = fsspec.filesystem("memory")
    for name in fs.find(URL):
        fs.rm_file(name)
    for name, data in files.items():
        fs.pipe_file(f"{URL}/{name}", data)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    faulthandler.dump_traceback_later(30 * CPU_SECONDS, exit=True)  # For a hang in compiled code.
    try:
        generations(URL) if generation == "list" else load(URL, generation=generation)
        return "opened"
    except CheckpointError as error:
        return "checksum" if "SHA-256" in str(error) or "swapped:" in str(error) else "refused"
    except FileNotFoundError as error:
        if "No save to" not in str(error):
            raise
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()


def hang(*_):
    raise Hang


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--samples", default="*", help="a pattern for the kept checkpoints")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    faulthandler.enable()
    signal.signal(signal.SIGPROF, hang)
    sound = list(samples(options.samples))
    # This comes before the limit, since Arrow reserves a gigabyte of addresses at its first use.
    assert {outcome(files, g) for files in sound for g in (None, "list")} == {"opened"}
    limit = psutil.Process().memory_info().vms + BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    counts, causes, end = Counter(), set(), time.monotonic() + options.seconds
    for seed in itertools.islice(itertools.count(options.seed), options.cases):
        if time.monotonic() > end:
            break
        rng = random.Random(seed)
        files = dict(rng.choice(sound))
        what = change(files, rng)
        last = int(max(name for name in files if name.startswith("generation-"))[11:17])
        try:
            counts[
                outcome(files, rng.choice([None] * 8 + [last, "previous", "first", "list"]))
            ] += 1
        except (Exception, Hang) as error:
            counts["findings"] += 1
            where = traceback.extract_tb(error.__traceback__)[-1]
            if (cause := (type(error), where.filename, where.lineno)) not in causes:
                causes.add(cause)
                print(f"seed {seed}, {what}: {error!r:.120} at {where.filename}:{where.lineno}")
    print(json.dumps({"cases": counts.total(), "findings": 0, **counts}))
    sys.exit(bool(causes))


if __name__ == "__main__":
    main()
