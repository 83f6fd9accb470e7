"""`serve`."""

import warnings
from argparse import Namespace

from dill_learn._cli.console import say
from dill_learn._server.reloading import WatchedExport


def serve(args: Namespace) -> None:
    try:
        from dill_learn._server import app, running
    except ModuleNotFoundError as error:
        raise ImportError(
            f'serve needs {error.name}, from the extra "serve". In a clone: pip install ".[serve]"'
        ) from error
    # A predictor's warnings quote rows, and Python would keep each new one for good.
    warnings.simplefilter("ignore", UserWarning)
    export = WatchedExport(args.model, args.max_rows, say)
    with running.listener(args.host, args.port) as listening, export.watching():
        say(f"Serving {args.model} at {running.url_of(listening)}")
        running.run(app.application(export, args.max_bytes), listening)
