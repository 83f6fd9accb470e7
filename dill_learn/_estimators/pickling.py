"""How an estimator is pickled and copied: with its model in the schema of a checkpoint."""

import copy
from typing import Any, Self, cast

from dill_learn._core.lasting import Lasting
from dill_learn._engine.model import Model
from dill_learn._engine.store import LocalStore
from dill_learn._engine.transaction import detached
from dill_learn._estimators.fitted import ModelHolder
from dill_learn._format import parts, pickling, release_1
from dill_learn._format.format_2.completion import complete

# Loading a pickle imports the estimator's class first, and so this module.
release_1.install()


class Picklable(ModelHolder, Lasting):
    """In the state, "_packed" takes the place of the attribute `_model`, which release 1 kept."""

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__())  # type: ignore[call-overload]
        model = detached(self) if state.pop("_model", None) else None
        if model:
            # A copy of any store is a local one.
            shard = cast(LocalStore, copy.copy(model.store)).shard
            whole = parts.split(model.state) | {"journal": model.journal, "shard": shard}
            state["_packed"] = pickling.pack(whole)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_packed" in state:
            state["_model"] = _model_of(pickling.unpack(state.pop("_packed")))
        elif "_model" in state:
            state["_model"] = _model_of(release_1.upgraded(state["_model"]))
        super().__setstate__(state)

    def __copy__(self) -> Self:
        # By way of the state, two sets of tables would write to the same arrays.
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        model = detached(self, to_learn=True)
        if model:
            twin._model = model
        return twin


def _model_of(whole: dict[str, Any]) -> Model:
    model = Model(parts.join(whole), LocalStore(whole["shard"]), whole["journal"])
    complete(model)
    return model
