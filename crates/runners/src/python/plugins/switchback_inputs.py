"""Notes what tests depend on that their code does not show: modules, variables, and the values at a failure."""

from __future__ import annotations

import itertools
import os
import sys
import traceback
from types import FunctionType, ModuleType
from typing import Any

from switchback_watch import Files

PLAIN = (bool, int, float, complex, str, bytes, type(None), range)


class Inputs:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.variables: dict[str, bool] = {}
        self.modules: set[str] = set()
        self.values = ""
        kind: Any = type(os.environ)
        read = kind.__getitem__

        def noting(environ: Any, name: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_code.co_name in ("get", "getenv", "__contains__"):
                if files.relative(frame.f_code.co_filename):
                    break
                frame = frame.f_back
            if isinstance(name, str) and files.relative(frame.f_code.co_filename):
                self.variables[name] = os.fsencode(name) in environ._data
            return read(environ, name)

        kind.__getitem__ = noting

    def note(self, error: BaseException) -> None:
        frames = [it for it in traceback.walk_tb(error.__traceback__) if self.files.relative(it[0].f_code.co_filename)]
        for frame, line in frames[::-1][:3]:
            named = [it for it in frame.f_locals.items() if not it[0].startswith(("@", "__"))]
            shown = [f"  {name} = {show(it)}\n" for name, it in named if not is_code(it)]
            shown[12:] = ["  [… cut …]\n"] * (len(shown) > 12)
            self.values += f"{self.files.relative(frame.f_code.co_filename)}:{line}\n{''.join(shown)}" * bool(shown)

    def take(self) -> dict[str, Any]:
        """What is new since the last time."""
        new = [it for name, it in list(sys.modules.items()) if name not in self.modules and type(it) is ModuleType]
        paths = (self.files.relative(str(vars(it).get("__file__") or "<")) for it in new)
        found = {"files": [it for it in paths if it], "variables": self.variables, "values": self.values}
        self.modules, self.variables, self.values = set(sys.modules), {}, ""
        return found


def is_code(value: Any) -> bool:
    return issubclass(type(value), (type, ModuleType, FunctionType))


def show(value: Any, depth: int = 2) -> str:
    """Like `repr`, but short, and it runs none of the project's code."""
    kind = type(value)
    if kind in PLAIN:
        text = "<a huge int>" if kind is int and value.bit_length() > 999 else repr(value)
        return text if len(text) <= 120 else text[:120] + "…"
    if depth and kind in (list, tuple, set, frozenset, dict):
        first = list(itertools.islice(value.items() if kind is dict else value, 8))
        parts = [
            ": ".join(show(half, depth - 1) for half in it) if kind is dict else show(it, depth - 1) for it in first
        ]
        ends = "[]" if kind is list else "()" if kind is tuple else "{}"
        return ends[0] + ", ".join(parts + ["…"] * (len(value) > 8)) + ends[1]
    try:
        fields = object.__getattribute__(value, "__dict__") if depth == 2 else None
    except Exception:
        fields = None
    is_plain = type(fields) is dict and not any("TestCase" in it.__name__ for it in kind.__mro__)
    return f"<{kind.__name__} {show(fields, 1)}>" if is_plain else f"<{kind.__name__}>"
