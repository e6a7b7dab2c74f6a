"""The contained side of CodeAct. It is passed to Python as text, and imports nothing of this package."""

import contextlib
import io
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

LONGEST_OUTPUT = 20_000


def main() -> None:
    # What the code or its children write to the real streams must not be taken for a message.
    inbox, outbox = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def remote(name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            print(json.dumps({"call": name, "args": args, "kwargs": kwargs}), file=outbox)
            answer = json.loads(inbox.readline())
            if "error" in answer:
                raise ValueError(answer["error"])
            return answer["result"]

        return call

    namespace = {name: remote(name) for name in sys.argv[1:]}
    for line in inbox:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
            try:
                exec(compile(json.loads(line), "<action>", "exec"), namespace)
            except BaseException as error:
                traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        text = printed.getvalue()
        mark = f"\n[{len(text) - LONGEST_OUTPUT} characters cut]" if len(text) > LONGEST_OUTPUT else ""
        print(json.dumps({"output": text[:LONGEST_OUTPUT] + mark}), file=outbox)


if __name__ == "__main__":
    main()
