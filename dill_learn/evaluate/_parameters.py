"""Model size as Losing, Hammer and Wersing (2016) measure it."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

# The attributes that make up each family of scikit-learn models. The first that fits is used.
_FAMILIES = (
    ("theta_", "var_"),
    ("feature_log_prob_",),
    ("support_vectors_", "dual_coef_", "intercept_"),
    ("coef_", "intercept_"),
    ("coefs_", "intercepts_"),
    ("class_prior_",),
    ("constant_",),
    ("centroids_",),
    ("cluster_centers_",),
)


def count_parameters(estimator: Any) -> int:
    """The count of numbers that a fitted model predicts with. Training aids are left out.

    A model's own `n_parameters_` is used if it has one. Otherwise: the weights and biases of a
    linear model or a network; the means and variances of naive Bayes; the vectors, weights and
    biases of an SVM; the rows and targets of nearest neighbours; two numbers for each split of a
    tree, and one for each class or output in a leaf; the sum over an ensemble; and the last
    step of a pipeline.

    Parameters
    ----------
    estimator : fitted estimator

    Raises
    ------
    TypeError
        If the model is of no known kind.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from dill_learn.evaluate import count_parameters
    >>> count_parameters(LinearRegression().fit([[0, 1], [1, 0]], [1, 2]))
    3
    """
    if hasattr(estimator, "__sklearn_tags__") and hasattr(estimator, "fit"):
        check_is_fitted(estimator)
    count = getattr(estimator, "n_parameters_", None)
    if count is not None:
        return int(count)
    if isinstance(estimator, Pipeline):
        return count_parameters(estimator[-1])
    if hasattr(estimator, "tree_"):
        return _count_tree(estimator)
    if hasattr(estimator, "estimators_"):
        members = estimator.estimators_
        votes = len(getattr(estimator, "estimator_weights_", ()))
        return votes + sum(map(count_parameters, getattr(members, "flat", members)))
    if hasattr(estimator, "n_samples_fit_"):
        return estimator.n_samples_fit_ * (estimator.n_features_in_ + 1)
    for names in _FAMILIES:
        if all(hasattr(estimator, name) for name in names):
            return sum(_size(getattr(estimator, name)) for name in names)
    raise TypeError(
        f"Cannot count the parameters of {type(estimator).__name__}. "
        "Give it an n_parameters_ attribute."
    )


def _count_tree(estimator: Any) -> int:
    tree = estimator.tree_
    leaves = tree.value[tree.children_left < 0]
    in_leaves = np.count_nonzero(leaves) if hasattr(estimator, "classes_") else leaves.size
    return int(2 * (tree.node_count - len(leaves)) + in_leaves)


def _size(value: Any) -> int:
    return sum(map(_size, value)) if isinstance(value, list) else int(np.size(value))
