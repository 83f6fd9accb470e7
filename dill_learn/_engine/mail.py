"""Messages between the holders of rows and the owners of cells, and how they are routed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dill_learn._engine.shard import positions_by_owner
from dill_learn._lattice.jit import Keys1


@dataclass(frozen=True)
class Parcel:
    """Items for cells of one table: item i goes to `keys[i]`, with row i of each column."""

    keys: Keys1
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.keys)

    def __sizeof__(self) -> int:
        return self.keys.nbytes + sum(column.nbytes for column in self.columns.values())

    def take(self, rows: np.ndarray) -> "Parcel":
        """The items at these positions."""
        columns = {name: column.take(rows, axis=0) for name, column in self.columns.items()}
        return Parcel(self.keys.take(rows), columns)

    @staticmethod
    def join(parcels: Sequence["Parcel"]) -> "Parcel":
        if len(parcels) == 1:
            return parcels[0]
        return Parcel(
            np.concatenate([parcel.keys for parcel in parcels]),
            {
                name: np.concatenate([parcel.columns[name] for parcel in parcels])
                for name in parcels[0].columns
            },
        )


Mail = dict[str, Parcel]  # By the name of the table.


def split(mail: Mail, n_shards: int) -> list[Mail]:
    """The mail for each shard, in its original order. Empty parcels are left out."""
    pieces: list[Mail] = [{} for _ in range(n_shards)]
    for name, parcel in mail.items():
        for piece, rows in zip(pieces, positions_by_owner(parcel.keys, n_shards), strict=True):
            if len(rows):
                piece[name] = parcel.take(rows)
    return pieces


def join(mails: Sequence[Mail]) -> Mail:
    """One mail of all the items, in order."""
    names = dict.fromkeys(name for mail in mails for name in mail)
    return {name: Parcel.join([mail[name] for mail in mails if name in mail]) for name in names}


def reassemble(asked: Mail, answers: Sequence[Mail]) -> Mail:
    """Put the answers to `split(asked, len(answers))` back in the order of the questions."""
    result = {}
    for name, parcel in join(answers).items():
        sent = np.concatenate(positions_by_owner(asked[name].keys, len(answers)))
        back = np.empty_like(sent)
        back[sent] = np.arange(len(sent))
        result[name] = parcel.take(back)
    return result
