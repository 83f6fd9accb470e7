"""The ways to keep a forecast current that the demo compares. All get the same columns."""

from typing import Protocol

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from dill_learn import LatticeRegressor
from dill_learn._cli.demo.flights import CATEGORIES, TARGET, TIME

_ROUTE = ["origin", "dest"]


class Learner(Protocol):
    name: str

    def learn(self, new: pd.DataFrame) -> None:
        """Take the history at the first call, and one more day at each later one."""

    def predict(self, flights: pd.DataFrame) -> np.ndarray: ...


class Updated:
    """A lattice at its defaults. It is never shown an old row again."""

    name = "lattice, updated"

    def __init__(self) -> None:
        self._model = LatticeRegressor(progress=False, random_state=0)

    def learn(self, new: pd.DataFrame) -> None:
        self._model.partial_fit(dd.from_pandas(new, chunksize=100_000), TARGET)

    def predict(self, flights: pd.DataFrame) -> np.ndarray:
        return self._model.predict(flights)


class Retrained:
    """scikit-learn's gradient boosting, trained again on all earlier rows each day.

    It is told the date, the hour and the weekday, and a row's weight halves with each week of its
    age. Of 2, 7 and 30 days and no weights, that half-life did best in November.
    """

    name = "boosting, retrained"

    def __init__(self) -> None:
        self._past = pd.DataFrame()
        self._booster = HistGradientBoostingRegressor(early_stopping=False, random_state=0)

    def learn(self, new: pd.DataFrame) -> None:
        self._past = pd.concat([self._past, new])
        age = (self._past[TIME].max() - self._past[TIME]) / pd.Timedelta(weeks=1)
        weight = np.exp2(-age)
        with threadpool_limits(1):  # Threads that wait for each other would add to its CPU time.
            self._booster.fit(_encoded(self._past), self._past[TARGET], weight / weight.mean())

    def predict(self, flights: pd.DataFrame) -> np.ndarray:
        return self._booster.predict(_encoded(flights))


def _encoded(flights: pd.DataFrame) -> pd.DataFrame:
    calendar = flights[TIME].dt
    return (
        flights[CATEGORIES]
        .astype("category")
        .assign(
            distance=flights["distance"],
            day=calendar.day_of_year,
            hour=calendar.hour,
            weekday=calendar.day_of_week,
        )
    )


class Line:
    """A straight line on the distance, fitted to all earlier rows each day."""

    name = "a line on distance"

    def __init__(self) -> None:
        self._past = pd.DataFrame()

    def learn(self, new: pd.DataFrame) -> None:
        self._past = pd.concat([self._past, new])
        self._line = np.polyfit(self._past["distance"], self._past[TARGET], 1)

    def predict(self, flights: pd.DataFrame) -> np.ndarray:
        return np.polyval(self._line, flights["distance"])


class RouteMean(Line):
    """The route's mean on the last day that it was flown or, for a new route, the line.

    In November, one day did better than 7, 28 or all.
    """

    name = "the route's last day"

    def learn(self, new: pd.DataFrame) -> None:
        super().learn(new)
        by_day = self._past.groupby([*_ROUTE, self._past[TIME].dt.normalize()])[TARGET].mean()
        self._means = by_day.groupby(_ROUTE).last()

    def predict(self, flights: pd.DataFrame) -> np.ndarray:
        means = flights.join(self._means, on=_ROUTE)[TARGET]
        return np.where(means.isna(), super().predict(flights), means)
