"""The agents of the soak. Their model and their HTTP tools are the load generator."""

from pathlib import Path
from typing import Any

from excerpts import write_excerpts

# Each request names its user in this way, so the load generator need not parse it.
USER_MARK = "soak-user-"
USER_DIGITS = 6
WINDOW = 8000  # Tokens: few enough that the longer sessions fold.
LEDGER = "commands.log"


def write_agents(perdure: Any, url: str, files: list[bytes]) -> list[Path]:
    """`shop` has every tool but one, and `writer` writes files in a workspace for each session."""
    write_excerpts(perdure.work, files)
    # As a hosted service. Each run would ask a local server for its window.
    model = {"name": "stub", "dialect": "openai", "context_window": WINDOW}
    model["base_url"] = f"{url}/model"
    role = {"template": "You serve {{user}}."}
    common = {"model": model, "role": role, "variables": {"user": "nobody"}}
    common["summary_model"] = model | {"base_url": f"{url}/summary"}
    invoice = {"type": "object", "properties": {"invoice": {"type": "string"}}}
    paying = {"url": f"{url}/pay", "parameters": invoice, "key": ["invoice"]}
    perdure.workflow("reader.toml", builtin=["read_file"], **common)
    shop = perdure.workflow(
        "shop.toml",
        share_workspace=True,
        builtin=["read_file", "sleep", "wait_for_event"],
        memory={"write": "user:{{user}}"},
        tools={
            "look_up": {"url": f"{url}/look_up", "effect": "none"},
            "pay": paying,
            "refund": paying | {"approval": True},
            "record": {"command": ["tee", "-a", str(perdure.home / LEDGER)]},
            "reader": {"agent": "reader.toml"},
        },
        **common,
    )
    return [shop, perdure.workflow("writer.toml", builtin=["write_file"], **common)]
