"""A plugin for tox 4. It runs the commands in the environments as they are, and lets switchback's variables through."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from tox.config.loader.memory import MemoryLoader
from tox.plugin import impl
from tox.tox_env.api import ToxEnv

OURS = ("SWITCHBACK_", "PYTHONPYCACHEPREFIX", "DJANGO_TEST_PROCESSES", "TMPDIR", "HOME")
LISTS = {"PYTHONPATH": os.pathsep, "PYTEST_PLUGINS": ","}
CREATE = ToxEnv.setup


def set_up(self: Any) -> None:
    """An environment that is missing is left to tox, which skips it or says why it cannot be made."""
    if (self.env_dir / "pyvenv.cfg").exists():
        self._paths = [self.env_dir / "bin"]
    else:
        CREATE(self)


ToxEnv.setup = set_up  # type: ignore[method-assign]


@impl
def tox_add_env_config(env_conf: Any) -> None:
    """The environment's own folder may be read-only, and the project is imported from its source."""
    folders = {name: Path(tempfile.mkdtemp()) for name in ("env_log_dir", "env_tmp_dir")}
    env_conf.loaders.insert(0, MemoryLoader(skip_install=True, package="skip", **folders))


@impl
def tox_before_run_commands(tox_env: ToxEnv) -> None:
    variables = tox_env.environment_variables
    variables.update((name, value) for name, value in os.environ.items() if name.startswith(OURS))
    for name, separator in LISTS.items():
        values = [os.environ.get(name), variables.get(name)]
        variables[name] = separator.join(dict.fromkeys(value for value in values if value))
    is_seed_random = variables.get("PYTHONHASHSEED") == str(tox_env.options.hash_seed)
    if is_seed_random and "PYTHONHASHSEED" in os.environ:
        variables["PYTHONHASHSEED"] = os.environ["PYTHONHASHSEED"]
