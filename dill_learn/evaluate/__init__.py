"""Fair scoring for any estimator that has `partial_fit`."""

from dill_learn.evaluate._retention import retention_error

__all__ = ["retention_error"]
