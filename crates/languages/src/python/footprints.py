"""Notes the marked functions that run, and the files that are opened. The first marked file to load runs this.

In the test runner's own process, the reporter writes down `_sb_seen` after each test. Other processes write as they go.
"""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
from typing import Any

seen: set[int | str] = set()
FOOTPRINTS = os.path.join(os.environ.get("TMPDIR", "/tmp"), "$footprints")
# Tests may patch these wherever a module holds them by name.
SYSTEM: Any = (os.open, os.write, os.close, os.getpid, os.path.realpath)
STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.spawn")


def ran(item: int | str) -> None:
    open_file, write, close, process, _ = SYSTEM
    seen.add(item)
    if vars(sys).get("_switchback_process") != process():
        with contextlib.suppress(OSError):
            file = open_file(FOOTPRINTS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            write(file, f"{os.environ.get('SWITCHBACK_TEST', '')}\t{item}\n".encode("utf-8", "replace"))
            close(file)


def on_audit(event: str, args: Any) -> None:
    item = "*" if event in STARTS else None
    if event in ("open", "sqlite3.connect") and isinstance(args[0], (str, bytes, os.PathLike)):
        with contextlib.suppress(Exception):
            is_import = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            item = None if is_import or args[0] == FOOTPRINTS else SYSTEM[4](os.fsdecode(args[0]))
    if item and item not in seen:
        ran(item)


vars(builtins).update(_sb_seen=seen, _sb_ran=ran)
if hasattr(sys, "addaudithook"):
    sys.addaudithook(on_audit)
