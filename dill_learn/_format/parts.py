"""A model's state as two parts, the predictor and the training state, and back."""

from typing import Any

from dill_learn._format.errors import mismatch
from dill_learn._format.kind import check_listed, contents
from dill_learn._format.kinds import PREDICTOR, TRAINING

#: "predictor" and "training", each a dict of the fields that the table gives that kind.
Parts = dict[str, dict[str, Any]]


def split(state: Any) -> Parts:
    attributes = contents(state)
    check_listed(attributes, PREDICTOR, TRAINING)
    return {
        kind.name: {name: attributes[attribute] for name, attribute in kind.fields.items()}
        for kind in (PREDICTOR, TRAINING)
    }


def join(parts: Parts) -> Any:
    """The state that was `split`."""
    try:
        predictor, training = (kind.arguments(parts[kind.name]) for kind in (PREDICTOR, TRAINING))
        return PREDICTOR.cls(**predictor, **training)
    except (AttributeError, LookupError, TypeError) as error:
        raise mismatch("state", error) from error
