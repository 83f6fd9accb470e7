"""What the fuzzers share: ways to change a value or bytes, and seeded cases run under limits."""

import argparse
import faulthandler
import itertools
import json
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter

import msgpack
import psutil

CPU_SECONDS, BYTES = 10, 2**30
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


class Hang(BaseException):
    pass


def _hang(*_):
    raise Hang


def arguments(description):
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    return parser


def _limited(attempt):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    faulthandler.dump_traceback_later(30 * CPU_SECONDS, exit=True)  # For a hang in compiled code.
    try:
        return attempt()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()


def fuzz(options, case):
    """`case(rng)` gives what it changed, and a function that names the outcome or raises.

    Open each sound sample first, since Arrow reserves a gigabyte of addresses at its first use.
    """
    faulthandler.enable()
    signal.signal(signal.SIGPROF, _hang)
    limit = psutil.Process().memory_info().vms + BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    counts = Counter(findings=0)
    causes = set()
    end = time.monotonic() + options.seconds
    for seed in itertools.islice(itertools.count(options.seed), options.cases):
        if time.monotonic() > end:
            break
        what, attempt = case(random.Random(seed))
        try:
            counts[_limited(attempt)] += 1
        except (Exception, Hang) as error:
            counts["findings"] += 1
            where = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, Hang)]
            cause = (type(error), where.filename, where.lineno)
            if cause not in causes:
                causes.add(cause)
                place = f"{where.filename}:{where.lineno}"
                print(f"seed {seed}, {what}: {error!r:.120} at {place}", flush=True)
    print(json.dumps({"cases": counts.total(), **counts}))
    sys.exit(bool(causes))
