"""Fuzz the readers of data files: `python -m benchmarks.fuzz_files --seconds 600`.

Each case changes a small sound file, and reads it alone or after the sound one. `read` and the
frame's partitions must return, or raise a plain `ValueError`. Any other error, a hang, a crash or
a gigabyte of new memory is a finding. `--seed N --cases 1` repeats one.
"""

import gzip
import re
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa

from benchmarks.fuzzing import arguments, changed_bytes, fuzz
from dill_learn import read

PIECES = [
    *",;|\t \"'\\{}[]:%#?=-.\n\r\0\ufeff\u2028é²٣",
    *("", "\r\n", '""', "NA", "null", "true", "nan", "-inf", "1e999", "1e-999", "0x1f", "1_0"),
    *("-1", "0", "9" * 19, "9" * 400, "9" * 5000, "2147483647", "4294967296", "1.234,5", "(5)"),
    *("0000-00-00", "9999-12-31", "0001-01-01", "31/02/2024", "24:61", "+25:00", "Z", "1 Jan 99"),
    *("@data", "@attribute", "date", "yyyy", "qid:1", "sep=;", "Total", "\\ud800", "target"),
    *("[" * 2000, '{"a":' * 2000, '"' * 999, " " * 5000, "," * 100, "1:1 " * 100, "1." * 2000),
]


def samples():
    """By file name."""
    n = range(12)
    table = pd.DataFrame(
        {
            "shop": [f"shop, {k % 3}" for k in n],
            "price": [1000.5 * k for k in n],
            "day": pd.date_range("2024-01-20 08:30", periods=len(n)),
            "paid": [k % 2 == 0 for k in n],
            "target": [k % 3 for k in n],
        }
    )
    zoned = table.assign(day=table.day.dt.tz_localize("Europe/Oslo"))
    nested = table.assign(shop=[{"name": name, "size": 2} for name in table.shop])
    arff = (
        "% A comment\n@relation sales\n@attribute 'the shop' {a,'b c'}\n@attribute price numeric\n"
        '@attribute day date "yyyy-MM-dd"\n@attribute target {0,1}\n@data\n'
    )
    european = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    texts = {
        "plain.csv": table.to_csv(index=False),
        "titled.csv": f"Sales\n\n{european}",
        "bare.tsv": zoned.to_csv(index=False, header=False, sep="\t"),
        "spaced.txt": table[["price", "paid", "target"]].to_string(index=False),
        "lines.jsonl": nested.to_json(orient="records", lines=True, date_format="iso"),
        "array.json": table.to_json(orient="records", date_format="iso", indent=1),
        "dense.arff": arff + "".join(f"'b c',{k},2024-01-{k + 10},{k % 2}\n" for k in n),
        "sparse.arff": arff + "".join(f"{{1 {k}, 2 2024-01-10, 3 {k % 2}}}\n" for k in n),
        "narrow.svm": "".join(f"{k % 2} 1:{k}.5 {k + 2}:1\n" for k in n),
        "wide.svm": "".join(f"{k % 2} 1:{k}.5 {k + 90_000}:1\n" for k in n),
    }
    files = {name: text.encode() for name, text in texts.items()}
    return files | {"table.parquet": zoned.to_parquet(compression=None)}


def changed_text(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        items = text.splitlines(True) if rng.random() < 0.2 else re.findall(r"(?s)\w+|.", text)
        items = items or [""]
        at = rng.randrange(len(items))
        new = rng.choice(rng.choice([PIECES, PIECES, items]))
        if rng.random() < 0.15 and len(new) * items.count(items[at]) < 10**6:
            items = [new if item == items[at] else item for item in items]
        else:
            items[at : at + rng.randrange(3)] = [new]
        text = "".join(items)[:12_000]  # A column of text takes milliseconds, so they must be few.
    return text


def changed(name, content, rng):
    if name.endswith("parquet") or rng.random() < 0.1:
        return changed_bytes(content, rng)
    encoding = rng.choice(["utf-8"] * 8 + ["utf-16", "cp1252"])
    content = changed_text(content.decode(), rng).encode(encoding, "replace")
    if rng.random() < 0.1:
        content = gzip.compress(content, mtime=0)
        return changed_bytes(content, rng) if rng.random() < 0.5 else content
    return content


def outcome(contents, name, folder):
    endings = [".gz" if content.startswith(b"\x1f\x8b") else "" for content in contents]
    paths = [Path(folder, f"{k}-{name}{ending}") for k, ending in enumerate(endings)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    try:
        read(paths).compute(scheduler="sync")
        return "opened"
    except ValueError as error:
        # A library's own error, or one that names no file or column, has slipped through.
        named = re.search(rf"{name}|[Cc]olumn|files", str(error))
        if type(error) is not ValueError or not named:
            raise
        return "refused"


def main():
    options, sound = arguments(__doc__).parse_args(), samples()
    pa.set_cpu_count(1)  # The limit on time can stop only the main thread.
    with tempfile.TemporaryDirectory() as folder:
        assert {outcome([content], name, folder) for name, content in sound.items()} == {"opened"}

        def case(rng):
            name = rng.choice(list(sound))
            contents = [sound[name]] * (rng.random() < 0.3) + [changed(name, sound[name], rng)]
            return name, lambda: outcome(contents, name, folder)

        fuzz(options, case)


if __name__ == "__main__":
    main()
