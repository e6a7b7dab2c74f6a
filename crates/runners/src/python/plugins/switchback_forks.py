"""Turns pytest into a fork server. Switchback swaps the files under it, and it forks a child to test each state.

An *early* server has loaded nothing of the project's, so its children import the state's own code. A *late* server has
collected the base's tests, and its children swap in the code of the changed functions. That is the same as importing
the new file only if the change lies inside functions that did not run while loading; otherwise it declines.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import gc
import importlib
import inspect
import itertools
import linecache
import os
import random
import sys
import threading
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, Callable

from switchback_watch import Files

if TYPE_CHECKING:
    Key = tuple[object, ...]  # A function's file, first line and name.
    Swaps = list[tuple[FunctionType, CodeType]]  # Live functions, and their new code.


class Unfit(Exception):
    """A fork would not behave as a new process does."""


class Server:
    def __init__(self, files: Files, send: Callable[..., None], read_plan: Callable[[], dict[str, Any]]) -> None:
        self.files = files
        self.send = send
        self.read_plan = read_plan
        self.orders = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.ran: set[CodeType] = set()
        self.created: list[Any] | None = None
        self.live: dict[Key, list[FunctionType]] = {}
        self.executed: set[Key] = set()
        self.loaded: set[str] = set()
        self.modules: dict[str, Module] = {}

    def project_modules(self) -> set[str]:
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        return {path for path in (self.files.relative(file) for file in files if isinstance(file, str)) if path}

    def serve_early(self, plan: dict[str, Any]) -> None:
        if self.project_modules() or not hasattr(sys, "addaudithook"):
            self.refuse()
        if plan["fork"] == "Early":
            with contextlib.suppress(ImportError):  # pytest would load these in each child.
                for name in ("pdb", "readline"):
                    importlib.import_module(name)
            self.serve(lambda plan: [])
        else:
            self.created = []
            sys.addaudithook(self.on_audit)
            sys.settrace(self.on_call)

    def serve_late(self, plan: dict[str, Any], clean: bool) -> None:
        if plan["fork"] != "Late":
            return
        traced = sys.gettrace() == self.on_call
        sys.settrace(None)
        # Files made while loading, and threads and processes started then, would be missing in the children.
        created, self.created = [os.fsdecode(path) for path in self.created or []], None
        bytecode = getattr(sys, "pycache_prefix", None) or "__pycache__"
        lost = any(os.path.exists(path) and bytecode not in path and path != os.devnull for path in created)
        if lost or not clean or not traced or threading.active_count() > 1 or has_children():
            self.refuse()
        self.executed = {self.key(code) for code in self.ran}
        self.loaded = self.project_modules() | {str(key[0]) for key in self.executed}
        for function in gc.get_objects():
            if type(function) is FunctionType and self.files.relative(function.__code__.co_filename):
                self.live.setdefault(self.key(function.__code__), []).append(function)
        self.serve(self.swaps)

    def on_call(self, frame: FrameType, event: str, arg: Any) -> None:
        if self.files.relative(frame.f_code.co_filename):
            self.ran.add(frame.f_code)

    def on_audit(self, event: str, args: Any) -> None:
        if self.created is not None and event in ("open", "os.mkdir", "sqlite3.connect"):
            writes = event != "open" or args[2] & (os.O_WRONLY | os.O_RDWR)
            # Opening a folder makes a file without a name, and that lives on in the children.
            if writes and isinstance(args[0], (str, bytes, os.PathLike)) and not os.path.isdir(args[0]):
                self.created.append(args[0])

    def key(self, code: CodeType) -> Key:
        return (self.files.relative(code.co_filename), code.co_firstlineno, code.co_name)

    def refuse(self) -> None:
        self.send("unfit")
        os._exit(0)

    def serve(self, prepare: Callable[[dict[str, Any]], Swaps]) -> None:
        """Returns only in a child."""
        folder, chance = os.getcwd(), random.getstate()
        linecache.clearcache()
        gc.collect()
        gc.freeze()
        self.send("ready")
        while os.read(self.orders, 1):
            try:
                swaps = prepare(self.read_plan())
            except (Unfit, SyntaxError, ValueError, OSError, RecursionError, MemoryError, Warning):
                self.send("unfit")
                continue
            child = os.fork()
            if not child:
                os.close(self.orders)
                os.chdir(folder)  # The folder that the server is in belongs to an earlier view.
                if prepare != self.swaps:  # A late server takes no state that has other files.
                    importlib.invalidate_caches()
                random.setstate(chance)
                for function, code in swaps:
                    function.__code__ = code
                return
            status = os.waitpid(child, 0)[1]
            self.send("exit", status=-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
        os._exit(0)

    def swaps(self, plan: dict[str, Any]) -> Swaps:
        swaps = []
        for path in plan["changed"]:
            if not path.endswith(".py"):
                raise Unfit
            if path not in self.modules:
                self.modules[path] = Module(self.files.root + path, read(os.path.join(plan["base"], path)))
            module = self.modules[path]
            for old, new in module.changed_functions(read(self.files.root + path)) if path in self.loaded else []:
                key = self.key(old)
                live = self.live.get(key, [])
                # An import hook may have rewritten the code, or a decorator may have kept something else of it.
                if (
                    key in self.executed
                    or not live
                    or any(it.__code__.co_code != module.code.get(key[1:]) for it in live)
                ):
                    raise Unfit
                swaps += [(function, new) for function in live]
        return swaps


class Module:
    """One file as the base has it."""

    def __init__(self, filename: str, source: bytes) -> None:
        self.filename = filename
        self.lines = source.splitlines(keepends=True)
        self.flags = 0
        self.whole = self.compile(source)
        self.flags = self.whole.co_flags & __future__.annotations.compiler_flag
        self.code: dict[Key, bytes] = {(it.co_firstlineno, it.co_name): it.co_code for it in nested(self.whole)}
        self.spans = list(spans(ast.parse(source), b""))
        self.parts: dict[int, CodeType] = {}
        self.source = source
        self.offsets = [0, *itertools.accumulate(map(len, self.lines))]
        self.splits = source.isascii() or b"coding" not in b"".join(self.lines[:2])

    def compile(self, source: bytes) -> CodeType:
        code: CodeType = compile(source, self.filename, "exec", flags=self.flags, dont_inherit=True)
        return code

    def changed_functions(self, source: bytes) -> list[tuple[CodeType, CodeType]]:
        # Compiling a large file costs more than its tests, so a change within one function compiles just that.
        old = memoryview(self.source)
        for start, end, opening in self.spans if self.splits else []:
            head, tail = old[: self.offsets[start]], old[self.offsets[end] :]
            if start > 1 and source.startswith(head) and source.endswith(tail):
                padding = b"\n" * (start - bool(opening)) + opening
                if start not in self.parts:
                    self.parts[start] = self.compile(padding + b"".join(self.lines[start:end]))
                return differences(
                    self.parts[start], self.compile(padding + source[len(head) : len(source) - len(tail)])
                )
        return differences(self.whole, self.compile(source))


def spans(node: ast.AST, opening: bytes) -> Any:
    """For each outermost function: its lines, from 0, and a line after which it compiles as it does in place."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield min(it.lineno for it in [child, *child.decorator_list]) - 1, child.end_lineno, opening
        elif isinstance(child, ast.ClassDef):
            yield from spans(child, f"class {child.name}:\n".encode())
        elif isinstance(child, ast.stmt):
            yield from spans(child, opening or b"if 1:\n")


def differences(old: CodeType, new: CodeType) -> list[tuple[CodeType, CodeType]]:
    """The functions that differ between two versions of a module or class, if nothing else does."""
    if shape(old) != shape(new):
        raise Unfit
    found = []
    for before, after in zip(children(old), children(new)):
        if not before.co_flags & inspect.CO_OPTIMIZED:
            found += differences(before, after)
        elif any(shape(one) != shape(other) for one, other in zip(nested(before), nested(after))):
            if outside(before) != outside(after):
                raise Unfit
            found.append((before, after))
    return found


def shape(code: CodeType) -> Any:
    """What code does, whichever lines it is on and whatever is nested in it."""
    constants = [None if isinstance(it, CodeType) else repr(it) for it in code.co_consts]
    handlers = getattr(code, "co_exceptiontable", b"")
    return code.co_code, code.co_names, code.co_varnames, code.co_cellvars, constants, handlers, outside(code)


def outside(code: CodeType) -> Any:
    """What can be seen of a function without calling it."""
    doc = code.co_consts[0] if code.co_consts and isinstance(code.co_consts[0], str) else None
    counts = code.co_argcount, code.co_kwonlyargcount, getattr(code, "co_posonlyargcount", 0)
    named = sum(counts[:2]) + bin(code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).count("1")
    return code.co_name, code.co_varnames[:named], counts, code.co_flags, code.co_freevars, doc


def children(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def nested(code: CodeType) -> list[CodeType]:
    return [code] + [inner for child in children(code) for inner in nested(child)]


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
