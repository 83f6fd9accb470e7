import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._engine.classes import Classes

labels = st.integers(-20, 20)


@given(st.lists(labels, unique=True), st.lists(labels))
def test_positions_are_those_of_arrival(known, asked):
    found = Classes(np.array(known, int)).positions_of(np.array(asked, int))
    assert found.tolist() == [known.index(label) if label in known else -1 for label in asked]
