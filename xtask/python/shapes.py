"""Small projects in many shapes, for hunt.py. Each has one rule, `fee`, and three tests of it.

`fee(total)` is 0 from a total of 50 on, and otherwise what a data file says. Where there is an old red test, it passes
if ORACLE is set, so that the oracle can see past it.
"""

import json
import random
from dataclasses import dataclass, field

# How many cases in a hundred each runner gets. Those that start quickly get more.
RUNNERS = {"unittest": 37, "tap": 25, "node": 21, "pytest": 7, "go": 4, "cargo": 4, "jest": 1, "vitest": 1}
LAYOUTS = {
    "python": ["plain", "monorepo", "submodule"],
    "javascript": ["plain", "workspace", "monorepo", "submodule"],
    "tap": ["plain", "submodule"],
    "go": ["plain", "workspace"],
    "cargo": ["plain", "workspace"],
}
BUILDS = {
    "python": ["none", "none", "makefile", "extension", "configured"],
    "javascript": ["none", "script", "script", "configured"],
    "tap": ["none", "makefile", "configured"],
}
C_RULE = "int is_free(int total) { return total >= 50; }\n"


@dataclass
class Shape:
    runner: str
    layout: str
    build: str
    install: str
    wrapper: str
    attributes: str
    has_old_red: bool

    @property
    def family(self) -> str:
        if self.runner in ("unittest", "pytest"):
            return "python"
        return "javascript" if self.runner in ("node", "jest", "vitest") else self.runner


@dataclass
class Project:
    files: dict[str, str] = field(default_factory=dict)
    # The file with the rule, and how its language starts a comment.
    rule: str = ""
    comment: str = "//"
    # A file that loads the rule by a path, the words by which it does, and those for a copy in the folder `local`.
    loader: tuple[str, str, str] = ("", "", "")
    submodule: str = ""
    # Shell commands, from the top of a checkout.
    install: str = ":"
    build: str = ":"
    suites: dict[str, list[str]] = field(default_factory=dict)
    is_detected: bool = False


def draw(chance: random.Random) -> Shape:
    runner = chance.choices(list(RUNNERS), list(RUNNERS.values()))[0]
    attributes = chance.choice(["none", "crlf", "ident", "filter"])
    shape = Shape(runner, "plain", "none", "none", "none", attributes, chance.random() < 0.35)
    shape.layout = chance.choice(LAYOUTS[shape.family])
    if shape.layout != "submodule":
        shape.build = chance.choice(BUILDS.get(shape.family, ["none"]))
    if shape.family == "python" and shape.layout == "plain" and shape.build in ("none", "extension"):
        shape.install = chance.choice(["none", "editable", "copy", "copy"])
    if shape.layout != "monorepo" and runner not in ("go", "cargo"):
        shape.wrapper = chance.choice(["none", "none", "script"])
    return shape


def python(shape: Shape) -> Project:
    home = {"monorepo": "core/", "submodule": "core/"}.get(shape.layout, "src/" if shape.install != "none" else "")
    top = "app/" if shape.layout == "monorepo" else ""
    project = Project(rule=f"{home}shop/rule.py", comment="#")
    rule = "def is_free(total):\n    return total >= 50\n"
    load = "from shop.rule import is_free\n"
    files = project.files
    if shape.build == "makefile":
        project.rule, project.comment, rule = f"{home}shop/rule.c", "//", C_RULE
        files[f"{top}Makefile"] = f"all:\n\tcc -shared -fPIC -o {'../' * bool(top)}{home}shop/librule.so "
        files[f"{top}Makefile"] += f"{'../' * bool(top)}{project.rule}\n"
        load = 'import ctypes\n\nis_free = ctypes.CDLL(__file__.replace("__init__.py", "librule.so")).is_free\n'
        project.build = f"make -s -C ./{top}"
    elif shape.build == "extension":
        project.rule, project.comment = f"{home}shop/rule.c", "//"
        rule = (
            f"#include <Python.h>\n{C_RULE}"
            "static PyObject *call(PyObject *self, PyObject *n) {"
            " return PyBool_FromLong(is_free(PyLong_AsLong(n))); }\n"
            'static PyMethodDef methods[] = {{"is_free", call, METH_O}, {0}};\n'
            'static PyModuleDef module = {PyModuleDef_HEAD_INIT, "rule", 0, -1, methods};\n'
            "PyMODINIT_FUNC PyInit_rule(void) { return PyModule_Create(&module); }\n"
        )
        files["setup.py"] = (
            "from setuptools import Extension, setup\n\n"
            f'setup(name="shop", packages=["shop"], package_dir={{"": "{home or "."}"}},\n'
            f'      ext_modules=[Extension("shop.rule", ["{project.rule}"])])\n'
        )
        flags = (
            "import sysconfig as s; print('-I' + s.get_paths()['include'], '-o', '%s' + s.get_config_var('EXT_SUFFIX'))"
        )
        project.build = f'cc -shared -fPIC {project.rule} $(python -c "{flags % project.rule[:-2]}")'
    elif shape.build == "configured":
        project.rule = f"{home}shop/rule.in"
        project.build = f"cp {project.rule} {home}shop/made.py"
        load = "from shop.made import is_free\n"
    files[project.rule] = rule
    files[f"{home}shop/__init__.py"] = f"{load}\n\ndef fee(total, usual):\n    return 0 if is_free(total) else usual\n"
    if shape.build == "none" and shape.layout != "submodule" and shape.install == "none":
        project.loader = (f"{home}shop/__init__.py", "shop.rule", "shop.local.rule")
    old = "\n    def test_old(self):\n        assert os.environ.get('ORACLE')\n" * shape.has_old_red
    reach = f"sys.path.insert(0, '{'../' * bool(top)}core')\n" * (home == "core/")
    files[f"{top}test_fee.py"] = (
        f"import os, sys, unittest\n{reach}from shop import fee\n\n"
        "USUAL = int(open('usual.dat').read().split()[0])\n\n\n"
        "class Fees(unittest.TestCase):\n"
        "    def test_edge(self):\n        assert fee(50, USUAL) == 0\n\n"
        "    def test_small(self):\n        assert fee(49, USUAL) == 5\n\n"
        f"    def test_large(self):\n        assert fee(90, USUAL) == 0\n{old}"
    )
    files[f"{top}usual.dat"] = "5\n"
    program = "python"
    if shape.install != "none":
        program = ".venv/bin/python"
        files["pyproject.toml"] = '[project]\nname = "shop"\nversion = "1"\n'
        place = 'echo "$PWD/src" > "$site/shop.pth"' if shape.install == "editable" else 'cp -r src/shop "$site"'
        project.install = (
            "{ [ -d .venv ] || python -m venv --without-pip .venv; } && site=$(echo .venv/lib/*/site-packages) && "
            f'echo "$TOOLS_SITE" > "$site/tools.pth" && {place}'
        )
    command = [program, "-m", shape.runner]
    project.suites = {top or ".": command}
    if top:
        files["core/test_core.py"] = (
            "import unittest\n\n\nclass Core(unittest.TestCase):\n    def test_name(self):\n        assert 'shop'\n"
        )
        project.suites["core/"] = command
    return project


def javascript(shape: Shape) -> Project:
    home = {"plain": "", "workspace": "packages/core/"}.get(shape.layout, "core/")
    top = {"workspace": "packages/app/", "monorepo": "app/"}.get(shape.layout, "")
    project = Project(rule=f"{home}src/rule.js")
    files = project.files
    files[project.rule] = "exports.isFree = (total) => {\n  return total >= 50;\n};\n"
    files[f"{home}src/index.js"] = (
        "const { isFree } = require('./rule.js');\nexports.fee = (total, usual) => (isFree(total) ? 0 : usual);\n"
    )
    folder = "src" if shape.build == "none" else "dist"
    if shape.layout != "submodule":
        project.loader = (f"{home}src/index.js", "./rule.js", "./local/rule.js")
    scripts = {"build": "mkdir -p dist && cp -r src/. dist"} if shape.build == "script" else {}
    if shape.build != "none":
        project.build = f"mkdir -p {home}dist && cp -r {home}src/. {home}dist"
    source = {"plain": f"./{folder}/index.js", "workspace": "@shop/core", "monorepo": f"../core/{folder}/index.js"}
    start = "const { test } = require('node:test');\n" * (shape.runner == "node")
    start += "const assert = require('node:assert');\n"
    # The old red test has the title of a green one.
    old = "test('edge', () => assert.ok(process.env.ORACLE));\n" * shape.has_old_red
    files[f"{top}fee.test.js"] = (
        f"{start}const {{ fee }} = require('{source.get(shape.layout, './core/src/index.js')}');\n"
        f"const usual = parseInt(require('node:fs').readFileSync(__dirname + '/usual.dat', 'utf8'));\n{old}"
        "test('edge', () => assert.equal(fee(50, usual), 0));\n"
        "test('small', () => assert.equal(fee(49, usual), 5));\n"
        "test('large', () => assert.equal(fee(90, usual), 0));\n"
    )
    files[f"{top}usual.dat"] = "5\n"
    files[f"{home}package.json"] = json.dumps({"name": "@shop/core", "main": f"{folder}/index.js", "scripts": scripts})
    if top:
        files[f"{top}package.json"] = json.dumps({"name": "@shop/app", "dependencies": {"@shop/core": "*"}})
    files.setdefault("package.json", json.dumps({"private": True}))
    if shape.layout == "workspace":
        project.install = "mkdir -p node_modules/@shop && ln -sfn ../../packages/core node_modules/@shop/core"
    command = {"node": ["node", "--test"], "jest": ["jest"], "vitest": ["vitest", "run", "--globals"]}[shape.runner]
    project.suites = {".": command}
    if shape.layout == "monorepo":
        files["core/core.test.js"] = f"{start}test('name', () => assert.ok('shop'));\n"
        project.suites = {"app/": command, "core/": command}
    return project


def tap(shape: Shape) -> Project:
    home = "core/" if shape.layout == "submodule" else ""
    project = Project(rule=f"{home}rule.awk", comment="#", suites={".": ["sh", "test.sh"]})
    project.files[project.rule] = "function is_free(total) { return total >= 50; }\nBEGIN { exit !is_free(n) }\n"
    ask = f'awk -v n="$1" -f {project.rule}'
    if shape.build != "none":
        project.files.clear()
        project.rule, project.comment, ask = "rule.c", "//", './out/rule "$1"'
        main = "int main(int count, char **words) { return !is_free(atoi(words[1])); }\n"
        project.files["rule.c"] = f"#include <stdlib.h>\n{C_RULE}{main}"
        project.build = "mkdir -p out && cc -o out/rule rule.c"
    if shape.build == "makefile":
        project.files["Makefile"] = f"out/rule: rule.c\n\t{project.build}\n"
    old = 'check old "${ORACLE:+on}" on\n' * shape.has_old_red
    project.files["test.sh"] = (
        f"fee() {{ if {ask}; then echo 0; else head -c 1 usual.dat; fi; }}\n"
        'check() { if [ "$2" = "$3" ]; then echo "ok - $1"; else echo "not ok - $1"; status=1; fi; }\n'
        f'status=0\necho 1..{3 + shape.has_old_red}\n{old}check edge "$(fee 50)" 0\n'
        'check small "$(fee 49)" 5\ncheck large "$(fee 90)" 0\nexit $status\n'
    )
    project.files["usual.dat"] = "5\n"
    return project


def go(shape: Shape) -> Project:
    home, top = ("core/", "app/") if shape.layout == "workspace" else ("rule/", "")
    module = "example.invalid/core" if top else "example.invalid/shop/rule"
    project = Project(rule=f"{home}rule.go", is_detected=True)
    # The old red test panics, and so keeps those after it from starting.
    old = 'func TestOld(t *testing.T) {\n\tif os.Getenv("ORACLE") == "" {\n\t\tpanic("old")\n\t}\n}\n\n'
    checks = {"Edge": "fee(50) != '0'", "Small": "fee(49) != '5'", "Large": "fee(90) != '0'"}
    project.files = {
        project.rule: "package rule\n\nfunc IsFree(total int) bool {\n\treturn total >= 50\n}\n",
        f"{top}go.mod": "module example.invalid/shop\n\ngo 1.21\n",
        f"{top}usual.dat": "5\n",
        f"{top}fee_test.go": f'package shop\n\nimport (\n\t"os"\n\t"testing"\n\n\trule "{module}"\n)\n\n'
        "func fee(total int) byte {\n\tif rule.IsFree(total) {\n\t\treturn '0'\n\t}\n"
        '\tusual, _ := os.ReadFile("usual.dat")\n\treturn usual[0]\n}\n\n'
        + old * shape.has_old_red
        + "".join(
            f"func Test{name}(t *testing.T) {{\n\tif {wrong} {{\n\t\tt.Fail()\n\t}}\n}}\n"
            for name, wrong in checks.items()
        ),
    }
    if top:
        project.files["core/go.mod"] = f"module {module}\n\ngo 1.21\n"
        project.files["go.work"] = "go 1.21\n\nuse (\n\t./app\n\t./core\n)\n"
    project.suites = {".": ["go", "test", "-count=1", *(["./app/...", "./core/..."] if top else ["./..."])]}
    return project


def cargo(shape: Shape) -> Project:
    home = "member/" if shape.layout == "workspace" else ""
    project = Project(rule=f"{home}src/rule.rs", is_detected=True, suites={".": ["cargo", "test", "--workspace"]})
    manifest = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n'
    old = '#[test]\nfn old() {\n    assert!(std::env::var("ORACLE").is_ok());\n}\n' * shape.has_old_red
    cases = {"edge": (50, 0), "small": (49, 5), "large": (90, 0)}
    project.files = {
        project.rule: "pub fn is_free(total: u32) -> bool {\n    return total >= 50;\n}\n",
        f"{home}Cargo.toml": manifest.format("shop"),
        f"{home}usual.dat": "5\n",
        f"{home}src/lib.rs": "mod rule;\n\npub fn fee(total: u32) -> u8 {\n"
        "    if rule::is_free(total) { 0 } else { include_bytes!(\"../usual.dat\")[0] - b'0' }\n}\n"
        + old
        + "".join(
            f"#[test]\nfn {name}() {{\n    assert_eq!(fee({n}), {fee});\n}}\n" for name, (n, fee) in cases.items()
        ),
    }
    if home:
        project.files["Cargo.toml"] = manifest.format("top") + '\n[workspace]\nmembers = ["member"]\n'
        project.files["src/lib.rs"] = "#[test]\nfn top() {\n    assert_eq!(1 + 1, 2);\n}\n"
    return project


def project_of(shape: Shape) -> Project:
    project = {"python": python, "javascript": javascript, "tap": tap, "go": go, "cargo": cargo}[shape.family](shape)
    files = project.files
    project.submodule = "core" if shape.layout == "submodule" else ""
    ignored = "__pycache__ .pytest_cache .venv node_modules target Cargo.lock dist out build local *.so made.py"
    files[".gitignore"] = ignored.replace(" ", "\n") + "\n"
    files["README.md"] = "Fees.\n"
    if shape.wrapper == "script":
        # A second step, which no test covers.
        tests = " ".join(project.suites["."])
        files["run-tests.sh"] = (
            f"{tests}\nstatus=$?\ngrep -q on switch.txt || {{ echo 'error: off'; exit 1; }}\nexit $status\n"
        )
        files["switch.txt"] = "on\n"
        project.suites = {".": ["sh", "run-tests.sh"]}
    attributes = {"crlf": "text eol=crlf", "ident": "ident", "filter": "filter=digits"}
    if shape.attributes in attributes:
        files[".gitattributes"] = f"*.dat {attributes[shape.attributes]}\n"
        files.update({path: "5 $Id$\n" for path in files if path.endswith(".dat")})
    settings = (
        f"[test]\nbuild = {json.dumps(['sh', '-c', project.build])}\n" if shape.build == "configured" else "[test]\n"
    )
    if list(project.suites) != ["."]:
        settings += "".join(
            f'[[suite]]\ndir = "{dir}"\ncommand = {json.dumps(words)}\n' for dir, words in project.suites.items()
        )
    elif not project.is_detected:
        settings += f"command = {json.dumps(project.suites['.'])}\n"
    files["switchback.toml"] = settings
    return project
