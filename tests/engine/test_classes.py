import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._engine.classes import Classes

labels = st.integers(-20, 20)


@given(st.lists(labels, unique=True), st.lists(labels), st.sampled_from([1, 40]))
def test_positions_are_those_of_arrival_for_few_labels_and_for_many(known, asked, repeats):
    asked = asked * repeats
    found = Classes(np.array(known, int)).positions_of(np.array(asked, int))
    assert found.tolist() == [known.index(label) if label in known else -1 for label in asked]
