"""A batch on the Ray cluster of $RAY_ADDRESS. Usage: on_ray.py TASKS.jsonl OUT_FOLDER [OPTIONS OF BATCH...]"""

import sys

import ray

from switchback_env.cluster import run_batch

ray.init()
for result in run_batch(sys.argv[1], sys.argv[2], sys.argv[3:]):
    print(result["id"], result["status"])
