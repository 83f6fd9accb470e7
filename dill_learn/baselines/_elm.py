"""The online sequential extreme learning machine."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit
from sklearn.utils import gen_batches

from dill_learn.baselines._base import ScoringClassifier, check_count, check_number, enlarged

_BLOCK = 128


class IncrementalELM(ScoringClassifier):
    """A frozen random sigmoid layer, and output weights kept by recursive least squares.

    After any sequence of batches the weights are the ridge solution for one-hot targets on all
    rows so far (Liang et al., 2006). The ridge term lets it start from a single row, where the
    original needs `n_hidden` of them. Its size is constant, and a row costs `n_hidden`² steps.

    Parameters
    ----------
    n_hidden : int, default=200
        Hidden neurons.
    gain : float, default=2.0
        The standard deviation of a neuron's input. Higher bends the boundary more. The features'
        centre and overall spread are read from the first 256 rows, or the first batch if larger.
    alpha : float, default=0.001
        The ridge penalty, at least 1e-6.
    random_state : int, RandomState or None, default=None
        Draws the hidden layer.

    Attributes
    ----------
    n_parameters_ : int
        Input and output weights.

    Examples
    --------
    >>> from dill_learn.baselines import IncrementalELM
    >>> X, y = [[0.1], [0.2], [0.8], [0.9]] * 20, ["low", "low", "high", "high"] * 20
    >>> IncrementalELM(random_state=0).partial_fit(X, y).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """

    _fixed = ("n_hidden", "gain", "alpha")

    def __init__(
        self,
        *,
        n_hidden: int = 200,
        gain: float = 2.0,
        alpha: float = 0.001,
        random_state: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.gain = gain
        self.alpha = alpha
        self.random_state = random_state

    @property
    def n_parameters_(self) -> int:
        return self.input_weights_.size + self.output_weights_.size

    def _check_parameters(self) -> None:
        check_count(self, "n_hidden")
        check_number(self, "gain", 1e-6, 1e6)
        check_number(self, "alpha", 1e-6)

    def _needs_scale(self) -> bool:
        return True

    def _start(self, X: np.ndarray) -> None:
        random = np.random.default_rng(self.seed_)
        self.center_ = X.mean(axis=0)
        spread = np.sqrt((X - X[0]).var(axis=0).sum()) or 1.0
        self.input_weights_ = random.normal(0, self.gain / spread, (X.shape[1], self.n_hidden))
        self.biases_ = random.normal(0, self.gain, self.n_hidden)
        self.inverse_: np.ndarray = np.eye(self.n_hidden) / self.alpha
        self.output_weights_: np.ndarray = np.zeros((self.n_hidden, 0))

    def _hidden(self, X: np.ndarray) -> np.ndarray:
        return expit((X - self.center_) @ self.input_weights_ + self.biases_)

    def _learn(self, X: np.ndarray, codes: np.ndarray) -> None:
        """With P = (H'H + alpha I)^-1 and LL' = I + HPH': G = L^-1 HP, P -= G'G, W += G' L^-1 E."""
        # A new class had the target 0 on every earlier row, for which zero weights are exact.
        weights = enlarged(self.output_weights_, self.n_hidden, self._n_codes)
        inverse = self.inverse_.copy()
        for rows in gen_batches(len(X), _BLOCK):
            hidden = self._hidden(X[rows])
            errors = -hidden @ weights
            errors[np.arange(len(hidden)), codes[rows]] += 1
            spread = hidden @ inverse
            factor = np.linalg.cholesky(np.eye(len(hidden)) + spread @ hidden.T)
            both = solve_triangular(factor, np.hstack([spread, errors]), lower=True)
            gain, errors = np.hsplit(both, [self.n_hidden])
            inverse -= np.dot(gain.T, gain)
            weights += np.dot(gain.T, errors)
        self.inverse_, self.output_weights_ = inverse, weights

    def _scores(self, X: np.ndarray) -> np.ndarray:
        blocks = gen_batches(len(X), 32 * _BLOCK)
        return np.vstack([self._hidden(X[rows]) @ self.output_weights_ for rows in blocks])
