"""A real Ray cluster on loopback: a head that takes no work, and two workers."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray.cluster_utils import Cluster


@contextmanager
def cluster() -> Iterator[Callable[[], None]]:
    """Gives a function that kills one worker node."""
    small: dict[str, Any] = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    with ExitStack() as stack:
        # Without these two, Ray swaps 127.0.0.1 for the machine's outward address. The first is for its children.
        stack.enter_context(patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_TOKEN=secrets.token_hex(32))
        # Even with reporting off, a head that lacks this file asks the clouds' metadata addresses where it is.
        home = stack.enter_context(tempfile.TemporaryDirectory())
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        nodes = Cluster()
        stack.callback(nodes.shutdown)
        usual, os.environ["HOME"] = str(Path.home()), home
        nodes.add_node(num_cpus=0, include_dashboard=False, **small)
        os.environ["HOME"] = usual
        workers = [nodes.add_node(num_cpus=1, **small) for _ in range(2)]
        stack.callback(ray.shutdown)
        ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
        yield lambda: nodes.remove_node(workers[0], allow_graceful=False)
