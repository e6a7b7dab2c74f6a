"""A batch on the Ray cluster of $RAY_ADDRESS, or on this machine.

Usage: on_ray.py TASKS.jsonl OUT_FOLDER [OPTIONS OF BATCH...]
"""

import sys

from switchback_env.cluster import run_batch

for result in run_batch(sys.argv[1], sys.argv[2], sys.argv[3:]):
    print(result["id"], result["status"])
