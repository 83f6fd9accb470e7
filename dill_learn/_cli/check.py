"""`check`: what is wrong with new files. Nothing is learned."""

import json
from argparse import Namespace
from contextlib import suppress

from dill_learn._cli.cluster import connected
from dill_learn._cli.console import REJECTED
from dill_learn._cli.inputs import Known
from dill_learn._cli.labelled import Labelled, targets_in
from dill_learn._cli.models import generation_of
from dill_learn._core.printable import printable
from dill_learn._dask.files import frame_of
from dill_learn._data.files.dataset import EmptyFilesError
from dill_learn._estimators.loading import load


def check(args: Namespace) -> int:
    with connected(args) as client:
        model = load(args.model, generation=generation_of(args.generation))
        model.set_params(schema_changes="warn")
        if args.drop_missing_target:
            model.set_params(missing_target="drop")
        known, data, findings = Known(model), None, []
        with suppress(EmptyFilesError):
            data = known.open(args, client)
        if data is not None:
            usual = known.schema.outputs or [known.target]
            if args.target is None and usual[0] not in data.names:
                found = model.check(frame_of(known.table(data)))
            else:
                targets = targets_in(data, known, args.target)
                table = known.table(data, targets[0], grouped=targets[1:])
                found = model.check(*Labelled(data, table, targets, None).arguments(model)[:2])
            findings = found.to_dict("records")
    if args.json:
        print(json.dumps({"findings": findings}))
    else:
        lines = [printable(f"Column {one['column']!r} {one['finding']}.") for one in findings]
        print("\n".join(lines) or "No findings.")
    return REJECTED if findings else 0
