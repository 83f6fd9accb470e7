import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize
from sklearn.base import clone

from dill_learn.targets import Direct, LeastChange, NeuralField, TargetRule


class Even(TargetRule):
    def targets(self, outputs, weights, target):
        return outputs + (target - weights @ outputs)


EVERY = [
    LeastChange(),
    LeastChange(step=1),
    LeastChange(norm="plain"),
    NeuralField(),
    Direct(),
    Even(),
]
seeds, sizes = st.integers(0, 10**6), st.integers(1, 6)


def problem(seed, n_cells, n_outputs):
    rng = np.random.default_rng(seed)
    return (
        rng.normal(size=(n_cells, n_outputs)),
        rng.uniform(0.05, 1, n_cells),
        rng.normal(size=n_outputs),
    )


@given(seeds, sizes, st.integers(1, 3))
def test_the_squared_form_equals_a_numerical_solution_of_equation_8(seed, n_cells, n_outputs):
    outputs, weights, target = problem(seed, n_cells, n_outputs)
    solved = minimize(
        lambda t: ((t.reshape(outputs.shape) - outputs) ** 2 / weights[:, None]).sum(),
        outputs.ravel(),
        constraints={"type": "eq", "fun": lambda t: weights @ t.reshape(outputs.shape) - target},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    found = LeastChange(step=1).targets(outputs, weights, target)
    np.testing.assert_allclose(found.ravel(), solved.x, atol=1e-4)


@given(seeds, sizes)
def test_the_plain_form_equals_a_numerical_solution_of_equation_8(seed, n_cells):
    outputs, weights, target = problem(seed, n_cells, 1)
    ups_and_downs = linprog(
        np.tile(1 / weights, 2), A_eq=[[*weights, *-weights]], b_eq=target - weights @ outputs
    ).x.reshape(2, -1)
    found = LeastChange(step=1, norm="plain").targets(outputs, weights, target)
    np.testing.assert_allclose((found - outputs)[:, 0], np.subtract(*ups_and_downs), atol=1e-7)


def test_one_step_corrects_half_of_the_error():
    outputs, weights, target = problem(0, 5, 2)
    after = weights @ LeastChange().targets(outputs, weights, target)
    np.testing.assert_allclose(after, (target + weights @ outputs) / 2)


def test_equation_9():
    found = NeuralField().targets(np.array([[0.0], [4.0]]), np.array([0.75, 0.25]), np.array([3.0]))
    assert found.tolist() == [[1.5], [4.5]]


@pytest.mark.parametrize("rule", EVERY, ids=repr)
def test_contract(rule):
    rows = [problem(seed, n_cells, 2) for seed, n_cells in enumerate([3, 0, 1, 5])]
    rows = [(outputs, weights / weights.sum(), target) for outputs, weights, target in rows]
    outputs, weights, wanted = (np.concatenate(part) for part in zip(*rows, strict=True))
    starts, wanted, rule = np.array([0, 3, 3, 4, 9]), wanted.reshape(-1, 2), clone(rule)
    expected = [rule.targets(*row) for row in rows if len(row[1])]
    np.testing.assert_allclose(rule._each(starts, weights, outputs, wanted), np.vstack(expected))
    if (gains := rule._gains(starts, weights)) is not None:
        errors = np.repeat([t - w @ o for o, w, t in rows], np.diff(starts), axis=0)
        np.testing.assert_allclose(outputs + gains[:, None] * errors, np.vstack(expected))
    for (o, w, t), after in zip([row for row in rows if len(row[1])], expected, strict=True):
        assert np.linalg.norm(w @ after - t) < np.linalg.norm(w @ o - t)


@pytest.mark.parametrize("norm", ["squared", "plain"])
def test_cells_without_similarity_are_left_alone(norm):
    outputs = np.ones((2, 1))
    assert (LeastChange(norm=norm).targets(outputs, np.zeros(2), np.array([5.0])) == 1).all()


def test_a_faulty_rule_is_named():
    class Faulty(LeastChange):
        def targets(self, outputs, weights, target):
            return target

    starts, weights = np.array([0, 2]), np.ones(2)
    assert Faulty()._gains(starts, weights) is None
    with pytest.raises(ValueError, match=r"Faulty.targets must return the shape"):
        Faulty()._each(starts, weights, np.ones((2, 3)), np.ones((1, 3)))
