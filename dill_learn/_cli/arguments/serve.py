"""Arguments of `serve`."""

import argparse
from typing import Any

from dill_learn._cli.arguments.common import Command, at_least


def _host(text: str) -> str:
    if not text.strip():  # An unset shell variable must not stand for every interface.
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _serve(parser: Any) -> None:
    add = parser.add_argument
    add("model", metavar="EXPORT", help="the file from export; a new one there is taken up")
    add("--host", type=_host, default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    add("--port", type=at_least(0, 65535), default=8000, help="0 is any free one (default: 8000)")
    limit = parser.add_argument_group("limits of one request").add_argument
    limit("--max-rows", type=at_least(1), default=10_000, metavar="N", help="default: 10000")
    limit("--max-bytes", type=at_least(1), default=2**23, metavar="N", help="default: 8 MiB")


COMMANDS = [Command("serve", "answer HTTP requests from an export", "serve", [_serve])]
