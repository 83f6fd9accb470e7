import pytest
import sklearn

from dill_learn import LatticeClassifier, LatticeRegressor, load


def test_the_third_argument_of_partial_fit_is_the_classes():
    model = LatticeClassifier(cell="vector").partial_fit([[1], [9]], [0, 1], [0, 1])
    assert (model.classes_.tolist(), model.n_samples_seen_) == ([0, 1], 2)
    assert model.partial_fit([[1], [8]], [0, 1], [0, 1, 2], [0, 1]).n_samples_seen_ == 3
    for y, weights in [([1], [2]), ([0, 1], [0.5, 3]), ([0, 1, 1], [1, 0, 1])]:
        with pytest.raises(ValueError, match="pass weights as sample_weight="):
            model.partial_fit([[5]] * len(y), y, weights)


def test_requests_for_metadata_are_saved(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = LatticeRegressor(cell="vector").set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight="other").fit([[1], [9]], [1, 5]).save(tmp_path)
    routing = load(tmp_path).get_metadata_routing()
    assert routing.fit.requests["sample_weight"] is True
    assert routing.score.requests["sample_weight"] == "other"
