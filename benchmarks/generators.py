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
    rules = np.random.default_rng([world, 0])
    random = np.random.default_rng([world, 1, seed])
    customer = _popular(random, customers, n)
    product = _popular(random, products, n)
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
    rules = np.random.default_rng([world, 2])
    random = np.random.default_rng([world, 3, seed])
    readings = random.uniform(-1, 1, (n_columns, n)).astype(np.float32)
    log_odds = np.zeros(n)
    for _ in range(n_effects):
        effect = rules.choice([-1, 1]) * rules.uniform(0.2, 0.7)
        for column in rules.choice(n_columns, rules.integers(1, 4), replace=False):
            offset = readings[column] - rules.uniform(-0.6, 0.6)
            bump = 2 * np.exp(-4 * offset**2) - 1
            effect = effect * (bump if rules.random() < 0.4 else np.clip(2 * offset, -1, 1))
        log_odds += effect
    frame = pd.DataFrame({f"s{j}": reading for j, reading in enumerate(readings)})
    return _drawn(frame, log_odds, random)


def visits(n, days=(0, 364), seed=0, world=0, visitors=80_000, offers=15_000, pages=400):
    """Whether a visitor takes an offer, in time order, for up to 1,500 days. Offers run for some
    weeks, the appeal of offers and of pages drifts, and business grows."""
    rules = np.random.default_rng([world, 4])
    random = np.random.default_rng([world, 5, seed])
    t = np.sort(random.uniform(*days, n))

    def drifting(ids, count, size, period):
        """A sum of three slow waves for each ID."""
        paces = rules.uniform(0.3, 1.7, (3, count)) * 2 * np.pi / period
        starts = rules.uniform(0, 2 * np.pi, (3, count))
        return size * sum(np.sin(t * p[ids] + s[ids]) for p, s in zip(paces, starts, strict=True))

    visitor, page = _popular(random, visitors, n), _popular(random, pages, n)
    n_offers = 4 * offers + offers // 2
    offer = ((t + 180 - random.gamma(2.0, 20.0, n).clip(0, 180)) * offers / 400).astype(np.int64)
    discount = random.beta(2, 6, n)
    log_odds = t / 500 + 2.5 * discount + 0.4 * (t % 1 > 0.7) - 2.6
    log_odds += rules.normal(0, 0.8, visitors)[visitor]
    log_odds += drifting(offer, n_offers, 0.6, 300) + drifting(page, pages, 0.5, 150)
    columns = {
        "at": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.floor(t * 86_400), "s"),
        "visitor": pd.Categorical.from_codes(visitor, [f"v{k:x}" for k in range(visitors)]),
        "offer": pd.Categorical.from_codes(offer, [f"o{k:x}" for k in range(n_offers)]),
        "page": pd.Categorical.from_codes(page, [f"p{k}" for k in range(pages)]),
        "discount": discount,
    }
    return _drawn(pd.DataFrame(columns), log_odds, random)


GENERATORS = {"orders": orders, "sensors": sensors}
