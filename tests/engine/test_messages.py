import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._core.table import SumTable
from dill_learn._engine import messages
from dill_learn._engine.messages import Message
from dill_learn._engine.shard import Shard

key_lists = st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=60)


@given(key_lists, st.integers(1, 300))
def test_messages_reach_their_owners_in_order_and_come_back_as_asked(keys, n_shards):
    asked = {"t": Message(np.array(keys, np.uint64), {"position": np.arange(len(keys))})}
    pieces = messages.split(asked, n_shards)
    for shard, piece in enumerate(pieces):
        owned = [i for i, key in enumerate(keys) if (key >> 52) * n_shards // 4096 == shard]
        assert (piece["t"].columns["position"].tolist() if piece else []) == owned
    assert messages.reassemble(asked, pieces)["t"].columns["position"].tolist() == [
        *range(len(keys))
    ]


@given(key_lists, st.integers(1, 9))
def test_a_shard_splits_and_joins_without_loss(keys, n_shards):
    keys = np.unique(np.array(keys, np.uint64))
    sums = np.arange(2.0 * len(keys)).reshape(-1, 2)
    whole = Shard.join(Shard({"t": SumTable.of(keys, sums)}).split(n_shards)).tables["t"]
    assert len(whole) == len(keys)
    assert np.array_equal(whole.sums[whole.find(keys)], sums)
