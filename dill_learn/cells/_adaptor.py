"""Any scikit-learn estimator as a cell, with a way round each thing that estimators refuse."""

import copy
import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from dill_learn._core.estimators import seeded_clone
from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._core.threads import one_openmp_thread
from dill_learn.cells._compiled import CompiledCell
from dill_learn.cells.base import Cell

_PLENTY = 200  # Rows. An estimator that refuses this many, of varied values, has another reason.
_PLENTY_OF_A_CLASS = 20
_MAX_REPEATS = 10  # On average, of a row whose weight the estimator cannot take.


@dataclass(frozen=True)
class Adapted:
    """The state of one cell.

    models : model i has the outputs from `ends[i - 1]` to `ends[i]`. There may be none.
    mean : (outputs,), the mean target: the answer wherever the models give none.
    mass : the weight behind that mean.
    fill : (features,), what stands in for a missing value.
    present : for a classifier that is fitted anew, the class that each of its labels stands for.
    """

    models: tuple[Any, ...]
    ends: tuple[int, ...]
    mean: Floats1
    mass: float
    fill: Floats1
    present: Ints1 | None


class _Traits(NamedTuple):
    classifies: bool
    many_outputs: bool
    takes_nan: bool
    incremental: bool
    takes_weights: bool
    takes_classes: bool


@dataclass(repr=False, eq=False)
class Adaptor(Cell):
    """A regressor, or a classifier, which is taught the class with the largest target.

    With `partial_fit`, and unless `refit`, each lesson is one call of it. Otherwise each lesson
    is a new `fit`, and the cell forgets the lessons before it.
    """

    estimator: Any
    refit: bool = False

    @cached_property
    def traits(self) -> _Traits:
        estimator = self.estimator
        incremental = hasattr(estimator, "partial_fit")
        incremental &= not (self.refit and hasattr(estimator, "fit"))
        names = inspect.signature(
            estimator.partial_fit if incremental else estimator.fit
        ).parameters
        rest = incremental, "sample_weight" in names, "classes" in names
        try:
            tags = get_tags(estimator)
        except AttributeError:
            return _Traits(hasattr(estimator, "predict_proba"), False, False, *rest)
        classifies = tags.estimator_type == "classifier"
        return _Traits(classifies, tags.target_tags.multi_output, tags.input_tags.allow_nan, *rest)

    def learn(
        self, state: Adapted | None, X: Floats2, targets: Floats2, weight: Floats1, seed: int
    ) -> Adapted:
        if not self.traits.incremental:
            state = None
        fill = _column_means(X) if state is None else state.fill
        sums, mass = (weight[:, None] * targets).sum(axis=0), float(weight.sum())
        if state is not None:
            sums[: len(state.mean)] += state.mean * state.mass
            mass += state.mass
        present = None
        if not self.traits.takes_weights and np.ptp(weight) > 0:
            rows = _repeated(weight, seed)
            X, targets, weight = X[rows], targets[rows], np.ones(len(rows))
        if self.traits.classifies and not self.traits.incremental:
            present = np.unique(targets.argmax(axis=1))  # Some take only the labels 0, 1, 2...
            targets = targets[:, present]
        blocks = [] if state is None else list(zip(state.models, state.ends, strict=True))
        try:
            blocks = self._taught(blocks, self._filled(X, fill), targets, weight, seed)
        except (ValueError, IndexError, ZeroDivisionError) as error:
            if not self._wants_more_rows(self._filled(X, fill), targets, seed):
                error.add_note(f"Raised by the cell {self.estimator!r}, given {len(X)} rows.")
                raise
        models, ends = zip(*blocks, strict=True) if blocks else ((), ())
        return Adapted(models, ends, sums / mass, mass, fill, present)

    def answer(self, state: Adapted, X: Floats2) -> Floats2:
        outputs = np.tile(state.mean, (len(X), 1))
        if not state.models:
            return outputs
        X = self._filled(X, state.fill)
        with np.errstate(all="ignore"), one_openmp_thread(self.estimator):
            if self.traits.classifies:
                found = _probabilities(state, X)[:, : len(state.mean)]
            else:
                found = np.column_stack([model.predict(X) for model in state.models])
        usable = np.isfinite(found).all(axis=1)
        outputs[usable, : found.shape[1]] = found[usable]
        return outputs

    def _own(self, state: Any) -> Any:
        return state  # `learn` copies what it changes.

    def _check(self) -> None:
        estimator = self.estimator
        learns = hasattr(estimator, "fit") or hasattr(estimator, "partial_fit")
        if isinstance(estimator, CompiledCell) and not learns:
            raise ValueError(
                f"The cell {estimator!r} needs layout=Grid(...). Other layouts take 'vector', "
                "'linear', 'rbf' or an estimator."
            )
        if isinstance(estimator, type) or not (learns and hasattr(estimator, "predict")):
            raise ValueError(
                "cell must be 'auto', 'vector', 'linear', 'rbf', a model from dill_learn.cells, or "
                f"an estimator with fit and predict, not {estimator!r}."
            )
        if hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params"):
            estimator._validate_params()  # A cell of one row is never fitted, and would not tell.

    def _filled(self, X: Floats2, fill: Floats1) -> Floats2:
        return X if self.traits.takes_nan else np.where(np.isnan(X), fill, X)

    def _taught(
        self, blocks: list[tuple[Any, int]], X: Floats2, T: Floats2, weight: Floats1, seed: int
    ) -> list[tuple[Any, int]]:
        """New pairs of a model and the end of its outputs."""
        y = T.argmax(axis=1) if self.traits.classifies else T
        if not self.traits.incremental and (y == y[0]).all():
            return []
        blocks = copy.deepcopy(blocks)
        with np.errstate(all="ignore"), one_openmp_thread(self.estimator):
            if self.traits.classifies:
                return self._classifiers(blocks, X, y, T.shape[1], weight, seed)
            return self._regressors(blocks, X, T, weight, seed)

    def _regressors(
        self, blocks: list[tuple[Any, int]], X: Floats2, T: Floats2, weight: Floats1, seed: int
    ) -> list[tuple[Any, int]]:
        covered = blocks[-1][1] if blocks else 0
        start = 0
        ends = range(covered + 1, T.shape[1] + 1)
        blocks += [
            (self._new(len(X), seed), e) for e in (ends[-1:] if self.traits.many_outputs else ends)
        ]
        for model, end in blocks:
            self._step(model, X, T[:, start] if end - start == 1 else T[:, start:end], weight)
            start = end
        return blocks

    def _classifiers(
        self,
        blocks: list[tuple[Any, int]],
        X: Floats2,
        y: np.ndarray,
        n_classes: int,
        weight: Floats1,
        seed: int,
    ) -> list[tuple[Any, int]]:
        """Most classifiers fix their classes at the first call. Later classes then get a model of
        their own, to which all earlier classes are one: the class just before its first."""
        if not blocks or (y.max() >= blocks[-1][1] and not self._grows(blocks[-1][0], X)):
            blocks.append((self._new(len(X), seed), max(n_classes, 2)))
        elif y.max() >= blocks[-1][1]:
            blocks[-1] = blocks[-1][0], n_classes
        lowest = 0
        for model, end in blocks:
            rows = y < end
            if rows.any():
                declared = self.traits.incremental and self.traits.takes_classes
                options = {"classes": np.arange(lowest, end)} if declared else {}
                self._step(model, X[rows], np.maximum(y[rows], lowest), weight[rows], **options)
            lowest = end - 1
        return blocks

    def _grows(self, model: Any, X: Floats2) -> bool:
        """Whether a fitted classifier takes a class that it was not told of."""
        try:
            label = np.max(getattr(model, "classes_", 0)) + 1
            options = {"classes": np.arange(label + 1)} if self.traits.takes_classes else {}
            copy.deepcopy(model).partial_fit(X[:1], np.array([label]), **options)
        except ValueError:
            return False
        return True

    def _new(self, n_rows: int, seed: int) -> Any:
        model = seeded_clone(self.estimator, seed)
        fewer = {name: n_rows for name, k in self._neighbor_counts.items() if k > n_rows}
        if fewer:
            model.set_params(**fewer)
        return model

    @cached_property
    def _neighbor_counts(self) -> dict[str, int]:
        if self.traits.incremental or not hasattr(self.estimator, "get_params"):
            return {}
        parameters = self.estimator.get_params().items()
        return {name: k for name, k in parameters if name.endswith("n_neighbors") and k}

    def _step(self, model: Any, X: Floats2, y: np.ndarray, weight: Floats1, **options: Any) -> None:
        if self.traits.takes_weights and (weight != 1).any():
            options["sample_weight"] = weight
        (model.partial_fit if self.traits.incremental else model.fit)(X, y, **options)

    def _wants_more_rows(self, X: Floats2, T: Floats2, seed: int) -> bool:
        """Whether rows that were refused are accepted once there are plenty like them."""
        _, groups = np.unique(T.argmax(axis=1) * self.traits.classifies, return_inverse=True)
        counts = np.bincount(groups)
        enough = (
            max(_PLENTY, 2 * X.shape[1]) if len(counts) == 1 else X.shape[1] + _PLENTY_OF_A_CLASS
        )
        if counts.min() >= enough:
            return False
        rows = np.repeat(np.arange(len(X)), -(-enough // counts[groups]))
        noise = np.random.default_rng(seed).random((len(rows), X.shape[1]))
        try:
            self._taught(
                [], X[rows] + noise * (1 + np.abs(X[rows])) / 10, T[rows], np.ones(len(rows)), seed
            )
        except (ValueError, IndexError, ZeroDivisionError):
            return False
        return True


def _probabilities(state: Adapted, X: Floats2) -> Floats2:
    result, start = np.zeros((len(X), state.ends[-1])), 0
    for model, end in zip(state.models, state.ends, strict=True):
        probabilities = np.zeros((len(X), end))
        if hasattr(model, "predict_proba"):
            probabilities[:, np.asarray(model.classes_, int)] = model.predict_proba(X)
        else:
            probabilities[np.arange(len(X)), np.asarray(model.predict(X), int)] = 1.0
        result[:, :start] *= probabilities[:, start - 1 : start] if start else 1.0
        result[:, start:end], start = probabilities[:, start:], end
    if state.present is None:
        return result
    spread = np.zeros((len(X), len(state.mean)))
    spread[:, state.present] = result
    return spread


def _column_means(X: Floats2) -> Floats1:
    known = ~np.isnan(X)
    return np.where(known, X, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)


def _repeated(weight: Floats1, seed: int) -> np.ndarray:
    """Rows, each about as often as its weight asks: exactly so for small whole weights."""
    counts = weight / min(weight.min(), 1.0)
    counts *= min(1.0, _MAX_REPEATS / counts.mean())
    edges = np.floor(np.cumsum(counts) + np.random.default_rng(seed).random())
    return np.repeat(np.arange(len(weight)), np.diff(edges, prepend=0).astype(np.int64))
