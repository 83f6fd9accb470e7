"""The demo runs, and treats its learners alike."""

from pathlib import Path

import numpy as np
import pandas as pd

from dill_learn._cli.demo import _run
from dill_learn._cli.demo.flights import TARGET, TIME, read_flights
from dill_learn._cli.demo.learners import RouteMean


def test_the_demo_prints_scores_and_draws_them(run):
    out = run("demo --months 2 --rows 1000 --workers 0 --picture new/demo.png").out
    assert "Fit on 1,000, then predict and learn 1,000 more, over 28 days." in out
    lines = out.split("each later day\n")[1].splitlines()[:4]
    errors = {line[:22].strip(): float(line[22:30]) for line in lines}
    assert list(errors)[:2] == ["lattice, updated", "boosting, retrained"]
    assert all(3 < error < 20 for error in errors.values())  # The mean flight is 75 minutes off.
    assert Path("new/demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_day_is_predicted_from_all_earlier_days_and_nothing_else():
    class Spy:
        name, learned, known = "spy", pd.DataFrame(), ()

        def learn(self, new):
            self.learned = pd.concat([self.learned, new])

        def predict(self, rows):
            assert TARGET not in rows and self.learned[TIME].max() < rows[TIME].min()
            self.known += (len(self.learned),)
            return np.zeros(len(rows))

    flights, spy = read_flights(1, 300), Spy()
    history, *days = (rows for _, rows in flights.groupby(flights[TIME].dt.day))
    result = _run(spy, history, days, None)
    assert list(spy.known) == [rows.index[0] for rows in days]
    assert (-result.errors).tolist() == flights[TARGET][len(history) :].tolist()


def test_a_route_is_forecast_by_its_last_day_and_a_new_one_by_the_line():
    days = pd.to_datetime(["2013-01-01", "2013-01-02", "2013-01-02", "2013-01-01"])
    past = {TIME: days, "origin": "JFK", "dest": list("AAAB"), "distance": [1, 1, 1, 2]}
    baseline = RouteMean()
    baseline.learn(pd.DataFrame(past | {TARGET: [4.0, 12, 14, 20]}))
    new = pd.DataFrame({"origin": "JFK", "dest": list("ABC"), "distance": [1, 2, 3]})
    np.testing.assert_allclose(baseline.predict(new), [13, 20, 30])
