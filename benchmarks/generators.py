"""Made-up tables of any size, whose best possible score is known.

Each function returns the columns, a binary label, and the true probability of a 1. `world` fixes
the rules and `seed` the rows.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def _drawn(frame, log_odds, random):
    chance = expit(log_odds)
    return frame, random.binomial(1, chance).astype(np.int8), chance


def _popular(random, n_values, n):
    """A few values are common and most are rare: the chance of a rank falls as a power of it."""
    return (n_values * random.random(n) ** 2.5).astype(np.int64)


def orders(n, seed=0, world=0, customers=150_000, products=15_000):
    """Whether an order is returned. Customers are text, and products are integer codes."""
    rules, random = np.random.default_rng([world, 0]), np.random.default_rng([world, 1, seed])
    customer, product = _popular(random, customers, n), _popular(random, products, n)
    depot, carrier = _popular(random, 300, n), random.integers(5, size=n)
    weight, days = random.gamma(2.0, 1.5, n), random.poisson(3.0, n)
    log_odds = 0.15 * np.minimum(days, 6) - 0.4 * np.log1p(weight) - 1.0
    for size, ids in ((1.0, customer), (0.8, product), (0.3, depot), (0.4, 5 * depot + carrier)):
        effects = np.random.default_rng(rules.integers(2**32)).normal(0, size, ids.max() + 1)
        log_odds += effects[ids]
    codes = rules.choice(10**7, products, replace=False)
    columns = {
        "customer": pd.Categorical.from_codes(customer, [f"c{k:x}" for k in range(customers)]),
        "product": codes[product],
        "depot": pd.Categorical.from_codes(depot, [f"d{k}" for k in range(300)]),
        "carrier": pd.Categorical.from_codes(carrier, ["air", "bike", "post", "rail", "van"]),
        "weight": weight,
        "days": days,
    }
    return _drawn(pd.DataFrame(columns), log_odds, random)


def sensors(n, seed=0, world=0, n_columns=24, n_effects=70):
    """Whether a machine fails. Many small bumps and ramps, each in up to three readings."""
    rules, random = np.random.default_rng([world, 2]), np.random.default_rng([world, 3, seed])
    readings, log_odds = random.uniform(-1, 1, (n_columns, n)).astype(np.float32), np.zeros(n)
    for _ in range(n_effects):
        effect = rules.choice([-1, 1]) * rules.uniform(0.2, 0.7)
        for column in rules.choice(n_columns, rules.integers(1, 4), replace=False):
            offset = readings[column] - rules.uniform(-0.6, 0.6)
            bump = 2 * np.exp(-4 * offset**2) - 1
            effect = effect * (bump if rules.random() < 0.4 else np.clip(2 * offset, -1, 1))
        log_odds += effect
    frame = pd.DataFrame({f"s{j}": own for j, own in enumerate(readings)})
    return _drawn(frame, log_odds, random)


GENERATORS = {"orders": orders, "sensors": sensors}
