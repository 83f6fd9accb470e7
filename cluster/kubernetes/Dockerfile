# From the top of the repository:
#   docker build -f cluster/kubernetes/Dockerfile -t dill-learn:0.3.0 .
FROM python:3.11-slim

COPY pyproject.toml README.md /src/
COPY dill_learn /src/dill_learn
RUN pip install --no-cache-dir "/src[s3]" && useradd --create-home --uid 1000 dask

USER 1000
WORKDIR /home/dask
# The installed package is read-only, so compiled kernels are cached here.
ENV NUMBA_CACHE_DIR=/home/dask/.cache/numba
