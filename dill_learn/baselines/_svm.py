"""The exact incremental support vector machine, for any number of classes."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from dill_learn.baselines._base import (
    ScoringClassifier,
    check_count,
    check_number,
    enlarged,
    runs_by_new_class,
    writable,
)
from dill_learn.baselines._svm_path import (
    N_HELD,
    N_MARGIN,
    N_STALLED,
    Machine,
    add_rows,
    pair_outputs,
)

State = dict[str, np.ndarray]
_BLOCK = 4096
_UNBOUNDED = 2**62


class IncrementalSVM(ScoringClassifier):
    """An RBF support vector machine that is optimal again after every row.

    This is the method of Cauwenberghs and Poggio (2001), with a machine for each pair of
    classes, as in `SVC`. A machine holds its support vectors, and the candidates nearest to
    becoming one. It is the exact solution for the rows that it holds.

    Support vectors are rows of the data, and their number has no bound. Time per row and memory
    grow with its square, so expect tens of thousands of rows at most.

    Parameters
    ----------
    C : float, default=10.0
        The penalty on margin violations, from 1e-6 to 1e6.
    gamma : float or "scale", default="scale"
        The kernel is exp(-gamma |x - x'|²). "scale" is 1 / (features * variance), as in `SVC`,
        of the first 256 rows, or the first batch if larger.
    max_candidates : int or None, default=200
        The most rows that a machine holds besides its support vectors. With None it holds every
        row, and equals `SVC(break_ties=True)`.

    Attributes
    ----------
    support_vectors_ : ndarray of shape (n_vectors, n_features)
        The rows that have a weight in some machine.
    n_parameters_ : int
        The support vectors, counted once, and each machine's weights and bias.

    Examples
    --------
    >>> from dill_learn.baselines import IncrementalSVM
    >>> X, y = [[0.1], [0.2], [0.8], [0.9]] * 20, ["low", "low", "high", "high"] * 20
    >>> IncrementalSVM().partial_fit(X, y).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """

    _fixed = ("C", "gamma")

    def __init__(
        self, *, C: float = 10.0, gamma: float | str = "scale", max_candidates: int | None = 200
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.max_candidates = max_candidates

    @property
    def support_vectors_(self) -> np.ndarray:
        return self.vectors_[np.unique(self._gather("support", np.int64))]

    @property
    def n_parameters_(self) -> int:
        return self.support_vectors_.size + sum(len(m["support"]) + 1 for m in self.machines_)

    def _check_parameters(self) -> None:
        check_number(self, "C", 1e-6, 1e6)
        check_count(self, "max_candidates", optional=True)
        if not self._needs_scale():
            if isinstance(self.gamma, str):
                raise ValueError(f'gamma must be a number or "scale", got {self.gamma!r}.')
            check_number(self, "gamma", 0)

    def _needs_scale(self) -> bool:
        return isinstance(self.gamma, str) and self.gamma == "scale"

    def _start(self, X: np.ndarray) -> None:
        if self._needs_scale():
            variance = X.shape[1] * float((X - X[0, 0]).var())
            self.gamma_ = 1 / variance if variance > 1e-300 else 1.0
        else:
            self.gamma_ = float(self.gamma)
        # Machines share these rows, and refer to them by position.
        self.vectors_: np.ndarray = np.zeros((0, X.shape[1]))
        self.vector_codes_: np.ndarray = np.zeros(0, np.int64)
        self.n_vectors_ = 0
        # The machine for codes a > b is at a (a - 1) / 2 + b, and is positive for a.
        self.machines_: list[State] = []
        self.n_paired_ = 1

    @property
    def _candidate_limit(self) -> int:
        return int(self.max_candidates or _UNBOUNDED)

    def _learn(self, X: np.ndarray, codes: np.ndarray) -> None:
        for run in runs_by_new_class(codes, self.n_paired_, _BLOCK):
            self._make_room(run.stop - run.start)
            earlier = self._held() if codes[run.start] == self.n_paired_ else None
            rows = self._store(X[run], codes[run])
            if earlier is not None:
                self._pair_new_class(rows[0], earlier)
                rows = rows[1:]
            self._add_to_pairs(rows)

    def _held(self) -> np.ndarray:
        """The stored rows still in use. Until a second class comes, those are the latest."""
        if not self.machines_:
            return np.arange(max(self.n_vectors_ - self._candidate_limit, 0), self.n_vectors_)
        return np.unique(np.concatenate([m["rows"][: m["counts"][N_HELD]] for m in self.machines_]))

    def _make_room(self, n_rows: int) -> None:
        if self.n_vectors_ + n_rows <= len(self.vectors_):
            return
        held = self._held()
        for machine in self.machines_:
            for name in ("rows", "support"):
                machine[name] = np.searchsorted(held, machine[name])
        capacity = len(held) * 3 // 2 + n_rows
        self.vectors_ = enlarged(self.vectors_[held], capacity)
        self.vector_codes_ = enlarged(self.vector_codes_[held], capacity)
        self.n_vectors_ = len(held)

    def _store(self, X: np.ndarray, codes: np.ndarray) -> np.ndarray:
        rows = np.arange(self.n_vectors_, self.n_vectors_ + len(X))
        self.vectors_, self.vector_codes_ = writable(self.vectors_), writable(self.vector_codes_)
        self.vectors_[rows], self.vector_codes_[rows] = X, codes
        self.n_vectors_ += len(X)
        return rows

    def _pair_new_class(self, row: int, earlier: np.ndarray) -> None:
        """Set the first row of a class against what is still held of each other class."""
        new = self.n_paired_
        for other in range(new):
            self.machines_.append(_empty_machine())
            self._add(new, other, np.append(row, earlier[self.vector_codes_[earlier] == other]))
        self.n_paired_ += 1

    def _add_to_pairs(self, rows: np.ndarray) -> None:
        codes = self.vector_codes_[rows]
        present = set(codes.tolist())
        pairs = {(max(a, b), min(a, b)) for a in present for b in range(self.n_paired_) if a != b}
        for a, b in pairs:
            self._add(a, b, rows[(codes == a) | (codes == b)])

    def _add(self, a: int, b: int, rows: np.ndarray) -> None:
        machine = self.machines_[a * (a - 1) // 2 + b]
        machine.update({name: writable(machine[name]) for name in Machine._fields})
        signs = np.where(self.vector_codes_[rows] == a, 1.0, -1.0)
        settings = float(self.C), self.gamma_, self._candidate_limit
        stalled = machine["counts"][N_STALLED]
        while True:
            state = (machine[name] for name in Machine._fields)
            taken = add_rows(self.vectors_, rows, signs, *settings, *state)
            if taken < 0:
                break
            rows, signs = rows[taken:], signs[taken:]
            _grow(machine)
        used = np.flatnonzero(machine["alphas"][: machine["counts"][N_HELD]])
        machine["support"] = machine["rows"][used]
        machine["coefficients"] = machine["alphas"][used] * machine["signs"][used]
        if machine["counts"][N_STALLED] > stalled:
            message = "Rounding kept a row from reaching the optimum. Lower C, or raise gamma."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _gather(self, name: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(m[name] for m in self.machines_)])

    def _scores(self, X: np.ndarray) -> np.ndarray:
        """Votes, with ties broken by the summed outputs. Two classes differ by f(x) itself."""
        terms = (
            np.cumsum([len(m["support"]) for m in self.machines_], dtype=np.int64),
            self._gather("support", np.int64),
            self._gather("coefficients", np.float64),
            np.array([m["bias"][1] for m in self.machines_], np.float64),
        )
        size = 1 + 2**20 // self.n_paired_**2
        blocks = (X[rows] for rows in gen_batches(len(X), size))
        outputs = (pair_outputs(block, self.vectors_, self.gamma_, *terms) for block in blocks)
        return np.vstack([_tally(block, self.n_paired_) for block in outputs])


def _tally(outputs: np.ndarray, n_classes: int) -> np.ndarray:
    if n_classes == 2:
        return np.hstack([-outputs, outputs]) / 2
    a, b = np.tril_indices(n_classes, -1)
    duels = np.zeros((len(outputs), n_classes, n_classes))
    duels[:, a, b], duels[:, b, a] = outputs, -outputs
    lead = duels.sum(axis=2)
    return (duels > 0).sum(axis=2) + lead / (3 * (np.abs(lead) + 1))


def _empty_machine(size: int = 8) -> State:
    return {
        **{name: np.zeros(size) for name in ("signs", "alphas", "slacks")},
        **{name: np.zeros(size, np.int64) for name in ("rows", "sets", "margin")},
        **{name: np.zeros((size, size)) for name in ("gram", "factor")},
        "slots": np.arange(size, dtype=np.int64),
        "counts": np.zeros(3, np.int64),
        "bias": np.zeros(2),
    }


def _grow(machine: State) -> None:
    slots, held = machine["gram"].shape
    if machine["counts"][N_HELD] == held:
        held += held // 4 + 8
        for name in ("rows", "signs", "alphas", "slacks", "sets"):
            machine[name] = enlarged(machine[name], held)
    if machine["counts"][N_MARGIN] == slots:
        more = slots + slots // 4 + 8
        machine["slots"] = np.append(machine["slots"], np.arange(slots, more))
        machine["margin"] = enlarged(machine["margin"], more)
        machine["factor"] = enlarged(machine["factor"], more, more)
    machine["gram"] = enlarged(machine["gram"], len(machine["slots"]), held)
