"""Text and wide sparse input: accuracy, memory, and speed beside scikit-learn and Vowpal Wabbit.

The folder holds imdb.parquet and clothing_reviews.parquet. Times are CPU seconds on one thread.
"""

import argparse
import re
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

_BATCH = 1000
_CLASSES = 20


def fitted(X, y, kind=LatticeClassifier, **parameters):
    return kind(n_jobs=1, **parameters).fit(X, y)


def streamed(X, y):
    """In batches, one class after another."""
    model, order = LatticeClassifier(n_jobs=1), np.argsort(y, kind="stable")
    for start in range(0, len(y), _BATCH):
        rows = order[start : start + _BATCH]
        model.partial_fit(X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows])
    return model


def twenty_classes(texts, seed):
    """Each text is cut to 100 words, and gets 3 more from the 200 of a class drawn at random.

    Neighbouring classes share half of theirs, so the best possible accuracy is 87.5%.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(_CLASSES, size=len(texts))
    topics = (100 * y[:, None] + rng.integers(200, size=(len(y), 3))) % (100 * _CLASSES)
    made = [
        " ".join([*text.split()[:100], *(f"topic{k}" for k in words)])
        for text, words in zip(texts, topics, strict=True)
    ]
    return HashingVectorizer().transform(made), y


def line(learn, X, y, X_test, y_test, traced=False):
    """With `traced`, also the peak of what NumPy and the kernels allocate while it learns."""
    if traced:
        tracemalloc.start()
    started = time.process_time()
    model = learn(X, y)
    seconds = time.process_time() - started
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "score, %": round(100 * model.score(X_test, y_test), 1),
        "seconds": round(seconds, 1),
        "model, MB": round(model.nbytes_ / 1e6),
        "peak, MB": round(peak / 1e6) if traced else "",
    }


def raw_text(folder):
    task = load_task(folder, "imdb")
    rows = task.X, task.y, task.X_test, task.y_test
    yield "imdb", line(fitted, *rows)
    small = Pyramid(sample_size=2000)
    yield "imdb, sample_size=2000", line(lambda X, y: fitted(X, y, layout=small), *rows)
    order = np.argsort(task.X.index)
    yield "imdb, streamed by label", line(streamed, task.X.iloc[order], task.y[order], *rows[2:])
    task = load_task(folder, "clothing_reviews")
    rows = task.X, task.y, task.X_test, task.y_test
    yield "clothing_reviews", line(lambda X, y: fitted(X, y, LatticeRegressor), *rows)


def hashed(folder):
    task = load_task(folder, "imdb")
    X, X_test = (HashingVectorizer().transform(frame["text"]) for frame in (task.X, task.X_test))
    yield "imdb, hashed", line(fitted, X, task.y, X_test, task.y_test, traced=True)
    rows = *twenty_classes(task.X["text"], 0), *twenty_classes(task.X_test["text"], 1)
    yield "20 classes, hashed", line(fitted, *rows, traced=True)
    yield "20 classes, hashed, one after another", line(streamed, *rows, traced=True)


def with_lattice(texts, y):
    model = fitted(texts.to_frame(), y)
    return lambda texts: model.predict(texts.to_frame())


def with_sgd(texts, y):
    vectorizer = HashingVectorizer()
    model = SGDClassifier(random_state=0).partial_fit(vectorizer.transform(texts), y, [0, 1])
    return lambda texts: model.predict(vectorizer.transform(texts))


def with_vowpal_wabbit(texts, y):
    """Words and pairs, through its Python package, with the time to write its lines."""
    from vowpalwabbit import Workspace

    def plain(text):
        return re.sub(r"[^\w ]+", " ", text.lower())

    model = Workspace("--loss_function logistic --ngram 2 -b 24 --quiet")
    for text, label in zip(texts, y, strict=True):
        model.learn(f"{2 * label - 1} | {plain(text)}")
    return lambda texts: np.array([model.predict(f"| {plain(text)}") > 0 for text in texts])


def speed(folder, repeats):
    """The lattice splits equal texts of one part only once, so it is also timed without any."""
    task = load_task(folder, "imdb")
    texts = pd.concat([task.X["text"]] * repeats, ignore_index=True)
    y = np.tile(task.y, repeats)
    distinct = (texts + " " + texts.index.astype(str)).rename("text")
    runs = {
        "HashingVectorizer, SGDClassifier": (with_sgd, texts),
        "Lattice": (with_lattice, texts),
        "Lattice, each copy numbered": (with_lattice, distinct),
        "Vowpal Wabbit": (with_vowpal_wabbit, texts),
    }
    first = None
    for name, (learn, features) in runs.items():
        started = time.process_time()
        predict = learn(features, y)
        seconds = time.process_time() - started
        first = first or seconds
        right = np.mean(predict(task.X_test["text"]) == task.y_test)
        facts = round(100 * right, 1), round(seconds, 1), round(seconds / first, 2)
        yield name, dict(zip(("score, %", "seconds", "over the first"), facts, strict=True))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parts = ["text", "hashed", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args(argv)
    task = load_task(args.folder, "imdb")
    fitted(task.X[:1200], task.y[:1200]).predict(task.X[:9])  # Loads the kernels.
    runs = raw_text(args.folder), hashed(args.folder), speed(args.folder, args.repeats)
    for part, lines in zip(parts, runs, strict=True):
        if part in args.parts:
            print(markdown(pd.DataFrame.from_dict(dict(lines), orient="index")), "\n", flush=True)


if __name__ == "__main__":
    main()
