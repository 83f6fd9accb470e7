"""The environment as it was when the package was imported."""

import os

#: joblib and Dask set this for their workers, to keep them from crowding each other. It is read
#: once, as BLAS reads it, because a `LocalCluster` also sets it in the process that starts it.
OMP_NUM_THREADS = os.environ.get("OMP_NUM_THREADS", "")
