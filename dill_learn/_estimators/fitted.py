"""How an estimator's methods reach its model, while another thread may be teaching it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.exceptions import NotFittedError

from dill_learn._engine.access import access_to
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.transaction import snapshot

F = TypeVar("F", bound=Callable[..., Any])


def reading(method: F) -> F:
    """For the length of this method, `_state` and `_fitted` are of one whole model."""

    @functools.wraps(method)
    def pinned(self: Any, *arguments: Any, **options: Any) -> Any:
        return access_to(self).read(method, self, *arguments, **options)

    return cast(F, pinned)


class ModelHolder:
    """The fitted state is one `Model`. Only a transaction replaces it, or changes its cells."""

    _model: Model
    metadata_: dict[str, Any]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _keep(self, model: Model) -> None:
        vars(self).setdefault("metadata_", {})
        self._model = model

    @property
    def _state(self) -> ModelState:
        """For what needs no cells, which may have to be fetched once their cluster has closed."""
        access = access_to(self)
        return self._required(access.pinned or access.published).state

    @property
    def _fitted(self) -> Model:
        """The model that a `reading` method is on. Anywhere else, a snapshot."""
        access = access_to(self)
        model = access.pinned
        if model is None:
            return self._required(snapshot(access))
        store = model.store.reachable()
        if store is not model.store:
            model.store = store
        return model

    def _required(self, model: Model | None) -> Model:
        if model is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit or partial_fit."
            )
        return model
