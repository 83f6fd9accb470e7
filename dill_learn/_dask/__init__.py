"""The Dask runtime. It places work, and holds no mathematics.

Shards are immutable values in futures, and a round of learning is pure tasks, so whatever a
dead worker held is simply computed again.
"""

from dill_learn._dask.cluster import active_client
from dill_learn._dask.launch import local_cluster
from dill_learn._dask.lazy import lazy_answer
from dill_learn._dask.source import source_of
from dill_learn._dask.store import ClusterStore, loaded, merged

__all__ = [
    "ClusterStore",
    "active_client",
    "lazy_answer",
    "loaded",
    "local_cluster",
    "merged",
    "source_of",
]
