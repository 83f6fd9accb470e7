"""Made-up texts whose words predict the target."""

import numpy as np
import pandas as pd


def topics(n, n_classes=2, length=30, seed=0):
    """A fifth of a text's words come from its class's own 50, and the rest from 2,000 others."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    words = np.char.add("w", (rng.zipf(1.3, (n, length)) % 2000).astype(str)).astype(object)
    rows, places = np.nonzero(rng.random((n, length)) < 0.2)
    choices = rng.integers(50, size=len(rows))
    words[rows, places] = [f"t{k}x{j}" for k, j in zip(y[rows], choices, strict=True)]
    return pd.DataFrame({"text": [" ".join(row) for row in words], "y": y})


def people(n, seed=0):
    """Names, addresses and UUIDs that say nothing of `y` that `x` and `city` do not."""
    rng = np.random.default_rng(seed)

    def some(prefix, count):
        return prefix + pd.Series(rng.integers(count, size=n)).astype(str)

    city, x = some("City", 8), rng.normal(size=n)
    digits = [rng.bytes(16).hex() for _ in range(n)]
    return pd.DataFrame(
        {
            "name": some("Ann", 200) + " " + some("Lee", 500),
            "address": some("", 900) + " " + some("Elm", 300) + " Street, " + some("Town", 50),
            "uuid": [f"{d[:8]}-{d[8:12]}-{d[12:16]}-{d[16:20]}-{d[20:]}" for d in digits],
            "city": city,
            "x": x,
            "y": x + city.str[-1].astype(int) / 4 + rng.normal(size=n) / 2,
        }
    )
