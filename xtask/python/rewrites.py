"""Faults and refactorings of real code, made without switchback's own parser or mutants."""

import ast
import copy
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

Files = dict[str, str]
Function = ast.FunctionDef | ast.AsyncFunctionDef
SWAPS = {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > ", " == ": " != ", " != ": " == ", " === ": " !== "}
SWAPS |= {" !== ": " === ", " + ": " - ", " - ": " + ", " && ": " || ", " || ": " && ", " and ": " or ", " or ": " and "}
SWAPS |= {"True": "False", "False": "True", "true": "false", "false": "true"}
FAULT = re.compile("|".join(rf"\b{it}\b" if it.isalpha() else re.escape(it) for it in SWAPS) + r"|(?<![\w.])\d+(?![\w.])")
COMMENT_OR_STRING = re.compile(r'""".*?"""|/\*.*?\*/|(?:#|//)[^\n]*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|`[^`]*`', re.S)


class Rewrite(NamedTuple):
    path: str
    label: str
    text: str


def code_only(text: str) -> str:
    """The text with its comments and strings blanked out, and without a Rust file's own tests."""
    return COMMENT_OR_STRING.sub(lambda found: re.sub(r"\S", "~", found[0]), text.split("#[cfg(test)]")[0])


def spliced(path: str, text: str, start: int, end: int, new: str) -> Rewrite:
    result = text[:start] + new + text[end:]
    line = text.count("\n", 0, start)
    return Rewrite(path, f"{line + 1} `{text[start:end].strip()[:30]}` -> `{result.splitlines()[line].strip()}`", result)


def faults(files: Files) -> list[Rewrite]:
    """One wrong operator, truth value or number, on an indented line."""
    found = []
    for path, text in files.items():
        for match in FAULT.finditer(code_only(text)):
            if text[text.rfind("\n", 0, match.start()) + 1] in " \t":
                found.append(spliced(path, text, *match.span(), SWAPS.get(match[0]) or str(int(match[0]) + 1)))
    return found


def refactorings(files: Files) -> list[Rewrite]:
    return [it for path, text in files.items() for it in (of_python if path.endswith(".py") else of_braces)(path, text)]


def of_braces(path: str, text: str) -> Iterator[Rewrite]:
    """Names a result or a condition, or turns a comparison round."""
    declare = {"go": "{} := {}; ", "rs": "let {} = {}; ", "java": "boolean {} = {}; "}.get(path.split(".")[-1])
    code = code_only(text)
    for match in re.finditer(r"(?m)^\s+if ([^;\n]+) \{$", code):
        condition = text[match.start(1) : match.end(1)]
        named = (declare or "const {} = {}; ").format("holds", condition) + "if (holds)"
        yield spliced(path, text, match.start(1) - 3, match.end(1), named)
    for match in re.finditer(r"(?<=[(|&f] )([\w.]+) (<=?|>=?) ([\w.]+)(?= [{|&]|\))|(?<=\()([\w.]+) (<=?|>=?) ([\w.]+)(?=\))", code):
        left, sign, right = (it for it in match.groups() if it)
        yield spliced(path, text, *match.span(), f"{right} {sign.translate(str.maketrans('<>', '><'))} {left}")


def of_python(path: str, text: str) -> Iterator[Rewrite]:
    lines = text.splitlines(keepends=True)
    scopes = [it for it in ast.walk(ast.parse(text)) if isinstance(it, ast.Module | ast.ClassDef)]
    steps: list[Callable[[Function], bool]] = [rename_locals, swap_branches, name_results, extract_inner]
    for function in (it for scope in scopes for it in scope.body if isinstance(it, Function)):
        first = min(it.lineno for it in [function, *function.decorator_list]) - 1
        for step in steps:
            new = copy.deepcopy(function)
            if step(new):
                source = textwrap.indent(ast.unparse(ast.fix_missing_locations(new)), " " * function.col_offset)
                result = "".join([*lines[:first], source + "\n", *lines[function.end_lineno :]])
                yield Rewrite(path, f"{function.name} {step.__name__}", result)


def rename_locals(function: Function) -> bool:
    nodes = list(ast.walk(function))
    kept = {it.arg for it in nodes if isinstance(it, ast.arg)}
    kept |= {name for it in nodes if isinstance(it, ast.Global | ast.Nonlocal) for name in it.names}
    names = [it for it in nodes if isinstance(it, ast.Name)]
    own = {it.id for it in names if isinstance(it.ctx, ast.Store)} - kept
    for name in names:
        name.id += "_value" if name.id in own else ""
    return bool(own)


def swap_branches(function: Function) -> bool:
    branches = [it for it in ast.walk(function) if isinstance(it, ast.If) and it.orelse]
    for branch in branches:
        branch.test, branch.body, branch.orelse = ast.UnaryOp(ast.Not(), branch.test), branch.orelse, branch.body
    return bool(branches)


def name_results(function: Function) -> bool:
    last = function.body[-1]
    if not isinstance(last, ast.Return) or not last.value:
        return False
    function.body[-1:] = ast.parse(f"outcome = {ast.unparse(last.value)}\nreturn outcome").body
    return True


def extract_inner(function: Function) -> bool:
    """Moves the first condition into a function of its own."""
    for index, statement in enumerate(function.body):
        if isinstance(statement, ast.If) and not re.search(r":=|super|await", ast.unparse(statement.test)):
            function.body[index:index] = ast.parse(f"def applies():\n    return {ast.unparse(statement.test)}").body
            statement.test = ast.parse("applies()", mode="eval").body
            return True
    return False
