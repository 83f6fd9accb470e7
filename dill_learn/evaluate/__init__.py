"""Reports on fitted models, and fair scoring for any estimator that has `partial_fit`."""

from dill_learn.evaluate._backtest import backtest
from dill_learn.evaluate._compare import compare
from dill_learn.evaluate._parameters import count_parameters
from dill_learn.evaluate._prequential import StreamScore, test_then_train
from dill_learn.evaluate._report import report
from dill_learn.evaluate._retention import retention_error

__all__ = [
    "StreamScore",
    "backtest",
    "compare",
    "count_parameters",
    "report",
    "retention_error",
    "test_then_train",
]
