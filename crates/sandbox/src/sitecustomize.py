"""Points Python at the sandbox's copy of the project, wherever an editable install names the original."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

ORIGINAL = os.environ.get("SWITCHBACK_ORIGINAL", "")
COPY = os.environ.get("SWITCHBACK_COPY", "")


def redirect(path: str) -> str:
    real = os.path.realpath(path) if os.path.isabs(path) else ""
    if not ORIGINAL or not (real + "/").startswith(ORIGINAL + "/"):
        return path
    moved = COPY + real[len(ORIGINAL) :]
    # Dependency folders are links back to the original.
    return path if os.path.realpath(moved) == real else moved


class Finder:
    """Some installers add an import hook of their own, and no path."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        if spec and spec.has_location and spec.origin and redirect(spec.origin) != spec.origin:
            return importlib.util.spec_from_file_location(name, redirect(spec.origin))
        return spec


sys.path[:] = [redirect(path) for path in sys.path]
sys.meta_path.insert(0, Finder)

# This module hides any that the environment has, so that one is run from here.
HIDDEN = importlib.machinery.PathFinder.find_spec(__name__, sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :])
if HIDDEN and HIDDEN.loader:
    HIDDEN.loader.exec_module(importlib.util.module_from_spec(HIDDEN))
