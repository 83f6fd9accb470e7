"""Data files as people save them, read in bounded parts whose column types agree.

`dataset.Dataset` finds the files, works out each one's layout and cuts it into parts, which
libraries split into fields. `Dataset.table` surveys the values and settles every column's type over
all the files. `first` says what a new model asks of the files, and `known` what an old one does.
"""
