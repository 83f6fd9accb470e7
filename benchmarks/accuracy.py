"""Score, log loss, time and size on the benchmark tables, beside the peers, with equal threads."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, r2_score
from threadpoolctl import threadpool_limits

from benchmarks.peers import LEARNERS, MORE_LEARNERS, numeric_targets
from benchmarks.tasks import ID_TABLES, LOSING, TABLES, load_task, markdown, skill, warm_up


def measure(task, name, threads):
    y, y_test = numeric_targets(task)
    learner = (LEARNERS | MORE_LEARNERS)[name](task, y, threads)
    with threadpool_limits(threads):
        started = time.process_time()
        learner.fit()
        predicted = learner.predict()
        seconds = time.process_time() - started
        probabilities = learner.probabilities() if task.classify else None
    score = 100 * (accuracy_score if task.classify else r2_score)(y_test, predicted)
    loss = np.nan
    share = np.nan if task.classify else score
    if probabilities is not None:
        loss = log_loss(y_test, probabilities, labels=np.unique(y))
        share = skill(y_test, probabilities, y)
    return {
        "set": task.name,
        "learner": name,
        "score": score,
        "shown": (f"{score:.1f}" if score > -100 else "diverges") + learner.note,
        "skill": share,
        "log loss": loss,
        "seconds": seconds,
        "MB": learner.nbytes() / 1e6,
    }


def report(results):
    def table(value):
        wide = results.pivot(index="set", columns="learner", values=value)
        return wide.loc[results["set"].unique(), results["learner"].unique()]

    scores = table("shown")
    scores.loc["mean"] = table("score").clip(lower=0).mean().map("{:.1f}".format)
    print(
        "Accuracy or R², in %. In the mean, a negative R² counts as 0.\n",
        markdown(scores),
        sep="\n",
    )
    seconds, skills = table("seconds"), table("skill").dropna(axis=1)
    skills.loc["mean"] = skills.mean()
    for title, frame, form in (
        ("Skill: R², or the share of the log loss removed, in %", skills, "{:.1f}"),
        ("Log loss", table("log loss").dropna(how="all").dropna(axis=1, how="all"), "{:.3f}"),
        ("CPU seconds to fit and predict", seconds, "{:.1f}"),
        ("That time, over the first learner's", seconds.div(seconds.iloc[:, 0], axis=0), "{:.2f}"),
        ("Size in MB (peers: as saved)", table("MB"), "{:.1f}"),
    ):
        print(f"\n{title}\n", markdown(frame.map(form.format)), sep="\n")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    parser.add_argument("--sets", nargs="+", default=TABLES, help="names, 'losing' or 'ids'")
    parser.add_argument(
        "--learners", nargs="+", default=list(LEARNERS), choices=[*LEARNERS, *MORE_LEARNERS]
    )
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args(arguments)
    warm_up()
    names = {"losing": LOSING, "ids": ID_TABLES}.get(options.sets[0], options.sets)
    tasks = (load_task(options.data, name) for name in names)
    rows = [measure(task, name, options.threads) for task in tasks for name in options.learners]
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
