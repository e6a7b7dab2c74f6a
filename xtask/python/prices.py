"""Rewrites the table of hosted models from the one that the newest release of LiteLLM ships.

Usage: prices.py TABLE
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from subjects import quiet

PROVIDERS = ("anthropic", "gemini", "openai")
PRICES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
COLUMNS = "name input output cache_read cache_write window longest_reply api tools retires"


def row(name: str, model: dict[str, Any]) -> list[str]:
    prices = [f"{(model.get(key) or model['input_cost_per_token']) * 1e6:g}" for key in PRICES]
    limits = [str(model.get(key) or "-") for key in ("max_input_tokens", "max_output_tokens")]
    tools = "yes" if model.get("supports_function_calling") else "no"
    return [name, *prices, *limits, model["mode"], tools, model.get("deprecation_date", "-")]


def is_wanted(name: str, model: dict[str, Any]) -> bool:
    is_priced = model.get("input_cost_per_token") and model.get("output_cost_per_token")
    is_chat = model.get("mode") in ("chat", "responses") and not name.startswith("ft:")
    return bool(model.get("litellm_provider") in PROVIDERS and is_chat and is_priced)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        quiet([sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "litellm"], Path(folder))
        (wheel,) = Path(folder).iterdir()
        models = json.loads(zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json"))
    wanted = {name.rpartition("/")[2]: model for name, model in models.items() if is_wanted(name, model)}
    lines = [
        f"# Written by `cargo xtask prices`, from the figures in LiteLLM {wheel.name.split('-')[1]}.",
        "# Prices are in US dollars per million tokens. A dash means that the value is not known.",
        f"# {COLUMNS}",
        *(" ".join(row(name, wanted[name])) for name in sorted(wanted)),
    ]
    Path(sys.argv[1]).write_text("\n".join(lines) + "\n")
    print(f"{len(wanted)} models")
