"""Messages between the holders of rows and the owners of cells, and how they are routed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dill_learn._core.jit import Keys1
from dill_learn._engine.shard import positions_by_owner


@dataclass(frozen=True)
class Message:
    """Items for cells of one table: item i goes to `keys[i]`, with row i of each column."""

    keys: Keys1
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.keys)

    def __sizeof__(self) -> int:
        return self.keys.nbytes + sum(column.nbytes for column in self.columns.values())

    def take(self, rows: np.ndarray) -> "Message":
        """The items at these positions."""
        columns = {name: column.take(rows, axis=0) for name, column in self.columns.items()}
        return Message(self.keys.take(rows), columns)

    @staticmethod
    def join(parts: Sequence["Message"]) -> "Message":
        if len(parts) == 1:
            return parts[0]
        return Message(
            np.concatenate([message.keys for message in parts]),
            {
                name: np.concatenate([message.columns[name] for message in parts])
                for name in parts[0].columns
            },
        )


Messages = dict[str, Message]  # By the name of the table.


def split(sent: Messages, n_shards: int) -> list[Messages]:
    """The messages for each shard, in their original order. Empty ones are left out."""
    pieces: list[Messages] = [{} for _ in range(n_shards)]
    for name, message in sent.items():
        for piece, rows in zip(pieces, positions_by_owner(message.keys, n_shards), strict=True):
            if len(rows):
                piece[name] = message.take(rows)
    return pieces


def join(inbox: Sequence[Messages]) -> Messages:
    """All the items, in order."""
    names = dict.fromkeys(name for sent in inbox for name in sent)
    return {name: Message.join([sent[name] for sent in inbox if name in sent]) for name in names}


def reassemble(asked: Messages, answers: Sequence[Messages]) -> Messages:
    """Put the answers to `split(asked, len(answers))` back in the order of the questions."""
    result = {}
    for name, message in join(answers).items():
        sent = np.concatenate(positions_by_owner(asked[name].keys, len(answers)))
        back = np.empty_like(sent)
        back[sent] = np.arange(len(sent))
        result[name] = message.take(back)
    return result
