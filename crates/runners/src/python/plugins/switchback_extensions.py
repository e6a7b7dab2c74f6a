"""Compiles a project's extension modules beside its sources, for the Python that runs this.

pip builds in an environment of its own, which it downloads. So the project's environment often lacks maturin, or a
setuptools that is new enough, and a build without a network has to do without them.
"""

from __future__ import annotations

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import types
from typing import Any

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def run(words: list[str]) -> None:
    status = subprocess.call(words)
    if status:
        sys.exit(status)


def place_of(module: str, roots: list[str]) -> str | None:
    """Where a compiled module belongs, if its package is in one of the folders `roots`."""
    *packages, name = module.split(".")
    for root in roots:
        folder = os.path.join(root, *packages)
        if os.path.isdir(folder):
            return os.path.join(folder, name + SUFFIX)
    return None


def build_with_cargo(settings: dict[str, Any]) -> None:
    command = ["cargo", "rustc", "--lib", "--message-format=json-render-diagnostics"]
    command += ["--manifest-path", settings.get("manifest-path", "Cargo.toml")]
    features = [feature for feature in settings.get("features", []) if isinstance(feature, str)]
    command += ["--features", ",".join(features)] if features else []
    command += ["--", "-C", "link-args=-undefined dynamic_lookup"] if sys.platform == "darwin" else []
    env = dict(os.environ, PYO3_PYTHON=sys.executable, PYO3_BUILD_EXTENSION_MODULE="1")
    built = subprocess.run(command, stdout=subprocess.PIPE, env=env, check=False)
    if built.returncode:
        sys.exit(built.returncode)
    messages = [json.loads(line) for line in built.stdout.splitlines() if line.startswith(b"{")]
    libraries = [it for it in messages if "filenames" in it and "cdylib" in it["target"]["kind"]]
    if not libraries:
        sys.exit("Cargo built no cdylib")
    library = next(path for path in libraries[-1]["filenames"] if path.endswith((".so", ".dylib")))
    module = settings.get("module-name") or libraries[-1]["target"]["name"].replace("-", "_")
    roots = [settings.get("python-source", "."), "src", "python"]
    # Without Python code of its own, the module is the whole project.
    place = place_of(module if "." in module else f"{module}.{module}", roots) or module.split(".")[0] + SUFFIX
    if os.path.lexists(place):
        os.remove(place)
    shutil.copyfile(library, place)


class Anything(Exception):
    """Stands for any class of setuptools that a `setup.py` derives from or catches."""


class Extension:
    def __init__(self, name: str, sources: list[str], **options: Any) -> None:
        vars(self).update(options, name=name, sources=sources)


def declared_in_setup_py() -> list[dict[str, Any]]:
    """Runs `setup.py` with a stand-in for setuptools, which only notes the extension modules."""
    found: list[dict[str, Any]] = []

    def setup(**arguments: Any) -> None:
        found.extend(vars(extension) for extension in arguments.get("ext_modules") or [])

    class StandIn(types.ModuleType):
        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            known = {"setup": setup, "Extension": Extension}
            return known.get(name, (lambda *_, **__: []) if name.startswith("find_") else Anything)

    for top in ("setuptools", "distutils"):
        for part in ("", ".core", ".errors", ".extension", ".command", ".command.build_ext"):
            sys.modules[top + part] = StandIn(top + part)
    sys.argv = ["setup.py", "build_ext"]
    runpy.run_path("setup.py", run_name="__main__")
    return found


def compile_extension(extension: dict[str, Any]) -> None:
    def setting(name: str) -> list[str]:
        return shlex.split(sysconfig.get_config_var(name) or "")

    def option(name: str) -> list[Any]:
        return list(extension.get(name) or extension.get(name.replace("_", "-")) or [])

    sources = [str(source) for source in option("sources")]
    is_cxx = any(not source.endswith(".c") for source in sources)
    place = place_of(extension["name"], ["src", "lib", "."] if "." in extension["name"] else ["src", "."])
    if not place:
        sys.exit(f"there is no folder for the module {extension['name']}")
    linker = setting("LDCXXSHARED" if is_cxx else "LDSHARED")
    words = linker + setting("CFLAGS") + setting("CCSHARED")
    words += [f"-I{folder}" for folder in [*option("include_dirs"), sysconfig.get_paths()["include"]]]
    words += [f"-D{name}" if value is None else f"-D{name}={value}" for name, value in option("define_macros")]
    words += option("extra_compile_args") + sources + option("extra_objects")
    words += [f"-L{folder}" for folder in option("library_dirs")] + [f"-l{name}" for name in option("libraries")]
    run([*words, *option("extra_link_args"), "-o", place])


def build_with_setuptools(declared: list[dict[str, Any]]) -> None:
    has_script = os.path.exists("setup.py")
    script = ["setup.py"] if has_script else ["-c", "import setuptools; setuptools.setup()"]
    if subprocess.call([sys.executable, *script, "build_ext", "--inplace", "--force"]) == 0:
        return
    extensions = declared + (declared_in_setup_py() if has_script else [])
    if not extensions:
        sys.exit(1)
    for extension in extensions:
        compile_extension(extension)


if __name__ == "__main__":
    ORDERS = json.loads(sys.argv[1])
    if "maturin" in ORDERS:
        build_with_cargo(ORDERS["maturin"] or {})
    else:
        build_with_setuptools(ORDERS["declared"] or [])
