#!/usr/bin/env python3
"""Writes runtime/models/table/models.jsonl, and the licences of its sources.

The rows come from LiteLLM's list of models. Pydantic's genai-prices adds the models that LiteLLM
lacks, most of them OpenRouter's. To bring the table up to date, raise both versions, set DATE, and
run this. It installs the two packages in a temporary folder.

The first line says where the table comes from. Each other line is a model:

    [name, window, longest reply, tiers, surcharges]

A size that is not known is 0. A tier is [above, input, cached, cache write, cache write for an
hour, output], in US dollars for a million tokens, and holds for a prompt of more than `above`
tokens. A surcharge is what all prices are multiplied by if a request has that "field=value".
"""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LITELLM = "1.115.1"
GENAI_PRICES = "0.4.2"
DATE = "2027-01-02"

ROOT = Path(__file__).resolve().parent.parent
Row = list[Any]

# Each source's name for a service, and our prefix for it. An earlier one's rows come first.
LITELLM_SERVICES = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "gemini",
    "deepseek": "deepseek",
    "dashscope": "qwen",
    "mistral": "mistral",
    "openrouter": "openrouter",
    "groq": "groq",
    "xai": "xai",
    "azure": "azure",
    "bedrock_mantle": "bedrock",
    "bedrock_converse": "bedrock",
    "vertex_ai": "vertex",
    "ollama": "ollama",
}
GENAI_SERVICES = {
    "anthropic": "anthropic",
    "openai": "openai",
    "deepseek": "deepseek",
    "mistral": "mistral",
    "openrouter": "openrouter",
    "groq": "groq",
    "x-ai": "xai",
}


def tier(above: float, prices: list[float | None]) -> list[float]:
    """A price that a source does not give is that of the kind of token before it."""
    plain, cached, write, long_write, output = prices
    write = write or plain
    filled = [plain, plain if cached is None else cached, write, long_write or write, output]
    return [int(above), *(number(price or 0) for price in filled)]


def number(value: float) -> float:
    rounded = round(float(value), 6)
    return int(rounded) if rounded.is_integer() else rounded


def litellm_tier(entry: dict[str, Any], above: float, suffix: str = "") -> list[float]:
    def price(key: str) -> float | None:
        found = entry.get(key + suffix, entry.get(key))
        return None if found is None else found * 1e6

    # Where thinking costs more than the answer, the higher price keeps a limit on cost safe.
    output = max(price("output_cost_per_token") or 0, price("output_cost_per_reasoning_token") or 0)
    return tier(
        above,
        [
            price("input_cost_per_token"),
            price("cache_read_input_token_cost"),
            price("cache_creation_input_token_cost"),
            price("cache_creation_input_token_cost_above_1hr"),
            output,
        ],
    )


def litellm_tiers(entry: dict[str, Any]) -> list[list[float]]:
    if ranges := [part for part in entry.get("tiered_pricing", []) if "range" in part]:
        return sorted(litellm_tier(part, part["range"][0]) for part in ranges)
    # It has a price of 0 where it knows none, as for a router's replies. That would lift a limit.
    writes = entry["mode"] != "embedding"
    if not entry.get("input_cost_per_token") or (writes and not entry.get("output_cost_per_token")):
        return []
    found = (re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in entry)
    higher = [litellm_tier(entry, int(match[2]) * 1000, match[1]) for match in found if match]
    return [litellm_tier(entry, 0), *sorted(higher)]


def litellm_surcharges(entry: dict[str, Any]) -> dict[str, float]:
    factors = {}
    for service_tier in ("flex", "priority", "ultrafast"):
        ratios = [
            entry[f"{key}_{service_tier}"] / entry[key]
            for key in ("input_cost_per_token", "output_cost_per_token")
            if entry.get(key) and entry.get(f"{key}_{service_tier}")
        ]
        if ratios:
            factors[f"service_tier={service_tier}"] = max(ratios)
    own = entry.get("provider_specific_entry", {})
    factors["service_tier=fast"] = factors.get("service_tier=priority")
    factors["speed=fast"] = own.get("fast")
    factors["inference_geo=us"] = own.get("us")
    factors["endpoint=regional"] = entry.get("regional_endpoint_uplift_multiplier")
    return {key: number(factor) for key, factor in factors.items() if factor}


def litellm_rows(packages: Path) -> Iterator[Row]:
    listing = json.loads(
        (packages / "litellm/model_prices_and_context_window_backup.json").read_text()
    )
    for theirs, ours in LITELLM_SERVICES.items():
        for key, entry in listing.items():
            if entry.get("mode") not in ("chat", "responses", "embedding"):
                continue
            if entry.get("litellm_provider", "").split("-")[0] != theirs:
                continue
            name = key.removeprefix(theirs + "/")
            if ours == "bedrock" and "/" in name:
                continue  # It is the same model in one region.
            if ours == "ollama" and not name.endswith("cloud"):
                continue  # Its window is a setting of the machine that runs it.
            if ours == "vertex" and name.startswith(("gemini", "gemma")):
                name = "google/" + name
            sizes = [
                int(entry.get(size) or 0) for size in ("max_input_tokens", "max_output_tokens")
            ]
            tiers = [] if ours == "ollama" else litellm_tiers(entry)  # It sells subscriptions.
            yield [f"{ours}/{name}", *sizes, tiers, litellm_surcharges(entry)]


def genai_tiers(listed: Any) -> list[list[float]]:
    if isinstance(listed, list):
        # Of prices by date the last holds, and of prices by the hour the highest is safe.
        by_date = [one for one in listed if hasattr(one.constraint, "start_date")]
        begun = [one for one in by_date if str(one.constraint.start_date) <= DATE]
        holding = begun[-1:] or [one for one in listed if one not in by_date]
        return max(genai_tiers(one.prices) for one in holding)
    kinds = ("input", "cache_read", "cache_write", "cache_write_1h", "output")
    prices = [getattr(listed, kind + "_mtok", None) for kind in kinds]

    def at(price: Any, above: int) -> float | None:
        reached = [step.price for step in getattr(price, "tiers", []) if step.start <= above]
        found = reached[-1] if reached else getattr(price, "base", price)
        return None if found is None else float(found)

    if prices[0] is None or prices[-1] is None:
        return []
    starts = {0} | {step.start for price in prices for step in getattr(price, "tiers", [])}
    return [tier(above, [at(price, above) for price in prices]) for above in sorted(starts)]


def exact_names(clause: Any) -> list[str]:
    if hasattr(clause, "or_"):
        return [name for part in clause.or_ for name in exact_names(part)]
    return [clause.equals] if hasattr(clause, "equals") else []


def genai_rows(packages: Path) -> Iterator[Row]:
    sys.path.insert(0, str(packages))
    for provider in importlib.import_module("genai_prices.data").providers:
        for model in provider.models if provider.id in GENAI_SERVICES else []:
            tiers = genai_tiers(model.prices)
            for name in [model.id, *exact_names(model.match)]:
                free = [tier(0, [0] * 5)] if name.endswith(":free") else []
                if (tiers or free) and (provider.id != "openrouter" or "/" in name):
                    service = GENAI_SERVICES[provider.id]
                    yield [f"{service}/{name}", model.context_window or 0, 0, tiers or free, {}]


def with_claudes_cache(row: Row) -> Row:
    """Claude's cache costs the same share everywhere, and the sources often leave that out."""
    for prices in row[3] if "claude" in row[0] else []:
        prices[3] = max(prices[3], number(1.25 * prices[1]))
        prices[4] = max(prices[4], number(2 * prices[1]))
    return row


def licence(packages: Path, package: str) -> str:
    return next(packages.glob(f"{package}-*.dist-info/licenses/LICENSE")).read_text().strip()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        packages = Path(folder)
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", folder]
        install.append("--upgrade")
        subprocess.run([*install, "--no-deps", f"litellm=={LITELLM}"], check=True)
        subprocess.run([*install, f"genai-prices=={GENAI_PRICES}"], check=True)
        rows: dict[str, Row] = {}
        for row in [*litellm_rows(packages), *genai_rows(packages)]:
            if row[1] or row[3]:
                rows.setdefault(row[0], with_claudes_cache(row))
        (ROOT / "docs/model-table-licences.txt").write_text(
            "Perdure's table of models is made from the data of these two projects.\n\n\n"
            f"LiteLLM {LITELLM}, https://github.com/BerriAI/litellm\n\n"
            f"{licence(packages, 'litellm')}\n\n\n"
            f"genai-prices {GENAI_PRICES}, https://github.com/pydantic/genai-prices\n\n"
            f"{licence(packages, 'genai_prices')}\n"
        )
    about = {
        "date": DATE,
        "sources": f"LiteLLM {LITELLM} and genai-prices {GENAI_PRICES}",
        "licences": "docs/model-table-licences.txt",
        "made_by": "scripts/model_table.py",
    }
    lines = [json.dumps(line, separators=(",", ":")) for line in [about, *sorted(rows.values())]]
    (ROOT / "runtime/models/table/models.jsonl").write_text("\n".join(lines) + "\n")
    print(f"{len(rows)} models")


if __name__ == "__main__":
    main()
