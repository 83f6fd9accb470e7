"""Rare events in generated tables, scored against their true probabilities, beside LightGBM."""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, xlogy

from benchmarks.tasks import markdown
from dill_learn import LatticeClassifier

TEST_ROWS, STOPPING_ROWS = 500_000, 200_000


def machines(n, random):
    """Twelve readings, of which seven matter: by ramps, a bend, a step and a product."""
    x = random.standard_normal((12, n), dtype=np.float32)
    risk = 0.9 * x[0] - 0.6 * x[1] + 0.5 * np.minimum(x[2] ** 2, 4) + 1.2 * (x[3] > 1)
    risk += 0.8 * np.tanh(x[4]) * np.tanh(2 * x[5]) + 0.3 * x[6]
    return pd.DataFrame({f"reading_{j}": reading for j, reading in enumerate(x)}), risk


def payments(n, random):
    """Amounts and habits, a few categories, and 2,000 merchants, of which some are risky."""
    rules = np.random.default_rng(0)
    amount = random.lognormal(3, 1.2, n)
    age = random.exponential(400, n).round()
    hour, tries = random.integers(0, 24, n), random.poisson(0.3, n)
    channel = random.choice(4, n, p=[0.5, 0.3, 0.15, 0.05])
    merchant = (2000 * random.random(n) ** 2.5).astype(np.int64)
    risk = 0.6 * np.log(amount) + 1.5 * (age < 30) + 0.7 * tries + (hour < 5) * (channel > 0)
    risk += np.array([0.0, 0.4, 1.0, -0.5])[channel] + rules.normal(0, 0.8, 2000)[merchant]
    columns = {
        "amount": amount,
        "account_age": age,
        "hour": hour,
        "tries": tries,
        "distance": random.exponential(20, n),
        "basket": random.poisson(3, n),
        "channel": pd.Categorical.from_codes(channel, ["shop", "app", "web", "phone"]),
        "merchant": pd.Categorical.from_codes(merchant, [f"m{k}" for k in range(2000)]),
    }
    return pd.DataFrame(columns), risk


GENERATORS = {"machines": machines, "payments": payments}


def table(name, n, one_in, seed):
    """The columns, the labels, and the true probabilities, whose mean is 1 / `one_in`."""
    usual = GENERATORS[name](1_000_000, np.random.default_rng(0))[1].astype(float)
    offset = brentq(lambda shift: expit(usual + shift).mean() - 1 / one_in, -40, 10, xtol=1e-3)
    random = np.random.default_rng([one_in, seed])
    X, risk = GENERATORS[name](n, random)
    chance = expit(risk.astype(float) + offset)
    return X, random.random(n) < chance, chance


def skill(said, chance):
    """In %: the share of the true rate's expected log loss that is removed."""

    def loss(p):
        p = np.clip(p, 1e-12, 1 - 1e-12)
        return -np.mean(xlogy(chance, p) + xlogy(1 - chance, 1 - p))

    return 100 * (1 - loss(said) / loss(chance.mean()))


def lightgbm_model(X, y, X_stop, chance):
    """The true probabilities of further rows, which no real user has, stop it, and choose whether
    it reads categories of many values."""
    import lightgbm

    settings = {
        "objective": "cross_entropy", "learning_rate": 0.1, "num_leaves": 8, "lambda_l2": 10,
        "min_sum_hessian_in_leaf": 1, "max_delta_step": 2, "num_threads": 1, "verbose": -1,
    }  # fmt: skip
    many = tuple(name for name in X.select_dtypes("category") if X[name].nunique() > 100)
    models = []
    for dropped in dict.fromkeys([(), many]):
        rows = lightgbm.Dataset(X.drop(columns=list(dropped)), y.astype(float))
        valid = rows.create_valid(X_stop.drop(columns=list(dropped)), chance)
        stop = [lightgbm.early_stopping(15, verbose=False)]
        models.append(lightgbm.train(settings, rows, 1000, [valid], callbacks=stop))
    return min(models, key=lambda model: model.best_score["valid_0"]["cross_entropy"])


def compared(name, n_rows, one_in, parts, n_calls, seed):
    X, y, _ = table(name, n_rows, one_in, seed)
    X_test, _, chance = table(name, min(TEST_ROWS, n_rows), one_in, seed + 1)
    line = {"Events": str(y.sum()), "Best": f"{skill(chance, chance):.1f}"}
    for part in parts:
        started = time.process_time()
        model = LatticeClassifier(n_jobs=1, progress=False)
        if part == "lightgbm":
            X_stop, _, known = table(name, min(STOPPING_ROWS, n_rows), one_in, seed + 2)
            peer = lightgbm_model(X, y, X_stop, known)
            said = peer.predict(X_test[peer.feature_name()])
        elif part == "fit":
            said = model.fit(X, y).predict_proba(X_test)[:, 1]
        else:
            size = -(-n_rows // n_calls)
            for start in range(0, n_rows, size):
                model.partial_fit(X[start : start + size], y[start : start + size])
            said = model.predict_proba(X_test)[:, 1]
        line[f"{part}: skill"] = f"{skill(said, chance):.1f}"
        line[f"{part}: mean"] = f"{said.mean() / chance.mean():.2f}"
        line[f"{part}: s"] = f"{time.process_time() - started:.0f}"
    return line


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--one-in", nargs="*", type=int, default=[1000, 10_000, 50_000])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parts = ["fit", "stream", "lightgbm"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--calls", type=int, default=20, help="of the stream")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    lines = {
        f"{name}, 1 in {one_in:,}": compared(
            name, options.rows, one_in, options.parts, options.calls, options.seed
        )
        for name in options.sets
        for one_in in options.one_in
    }
    print(markdown(pd.DataFrame(lines).T))


if __name__ == "__main__":
    main()
