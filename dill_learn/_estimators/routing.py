"""scikit-learn's requests for metadata, as from `set_fit_request`, which are saved with a model."""

from typing import Any

import sklearn

Requests = dict[str, dict[str, Any]]

_METHODS = ("fit", "partial_fit", "score")


def requests_of(estimator: Any) -> Requests:
    """By method, those that have been set."""
    routing, found = estimator.get_metadata_routing(), {}
    for method in _METHODS:
        requests = getattr(routing, method).requests
        chosen = {name: value for name, value in requests.items() if value is not None}
        if chosen:
            found[method] = chosen
    return found


def restore_requests(estimator: Any, requests: Requests) -> None:
    with sklearn.config_context(enable_metadata_routing=True):
        for method in _METHODS:
            if method in requests:
                getattr(estimator, f"set_{method}_request")(**requests[method])
