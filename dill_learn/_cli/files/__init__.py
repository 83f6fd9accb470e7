"""Data files as people save them, read in bounded parts whose column types agree.

`Dataset` finds the files, works out each one's layout and cuts it into parts. `Dataset.settle`
surveys the values, decides every column's type over all the files, and gives a `Table`.
"""

from dill_learn._cli.files.base import Options
from dill_learn._cli.files.dataset import Dataset
from dill_learn._cli.files.table import Table

__all__ = ["Dataset", "Options", "Table"]
