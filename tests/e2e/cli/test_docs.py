"""The manual agrees with the files that it links to, and with the binary."""

import re
import subprocess
import textwrap
import tomllib
from pathlib import Path

import pytest

from harness.gate import PATIENCE

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z")
COMMON_OPTIONS = {"--help", "--json", "--store"}

# The files that the manual's agents name.
NAMED_FILES = {
    "accounts.py": "#!/bin/sh\n",
    "bank.py": "#!/bin/sh\n",
    "docs/guide.md": "A guide.\n",
    "faq.jsonl": '{"text": "An answer."}\n',
    "mcp.json": '{"mcpServers": {"files": {"command": "true"}}}',
    "reader.toml": "",
    "replies.jsonl": '{"content": "Done."}\n',
    "skills/refunds/SKILL.md": "---\ndescription: Refunds.\n---\n",
}


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def blocks(page: Path, language: str) -> list[str]:
    found = FENCED.findall(page.read_text())
    return [textwrap.dedent(code) for kind, code in found if kind == language]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_their_anchors_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page))

    assert [link for link in links if not resolves(page, link)] == []


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "toml"), 1)
    ],
)
def test_each_agent_file_is_accepted(perdure, text):
    """A part of a file is given a model. With --detach, no model or server is contacted."""
    keys = tomllib.loads(text)
    task = [] if "steps" in keys and "model" not in keys else ["Go."]
    if task and "model" not in keys:
        text += '[model]\nname = "any"\nbase_url = "http://model.invalid/v1"\n'
    for name, content in NAMED_FILES.items():
        perdure.write(name, content)

    perdure.run(perdure.write("agent.toml", text), *task, "--var", "user=ann", "--detach")

    assert perdure.show()["status"] == "interrupted"


def test_the_tutorials_commands_print_what_it_shows(perdure):
    page = ROOT / "docs" / "tutorial.md"
    env = perdure.env | {"PATH": f"{perdure.binary.parent}:{perdure.env['PATH']}"}

    ran = subprocess.run(
        ["bash", "-e", "-c", "".join(blocks(page, "sh"))],
        cwd=perdure.work,
        env=env,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )

    assert ran.returncode == 0, ran.stderr
    assert TIME.sub("", ran.stdout) == TIME.sub("", "".join(blocks(page, "text")))


def options_in(text: str) -> set[str]:
    return set(re.findall(r"--[a-z][a-z-]*", text))


def documented_commands() -> dict[str, set[str]]:
    """Each command in the synopsis, with its options."""
    page = ROOT / "docs" / "reference" / "command-line.md"
    synopsis = blocks(page, "text")[0]
    for group in ("Setting", "Label"):
        table = re.search(rf"^\| {group} \|.*?\n\n", prose(page), re.DOTALL | re.MULTILINE)[0]
        first_column = " ".join(re.findall(r"^\|([^|]*)", table, re.MULTILINE))
        synopsis = synopsis.replace(f"[{group.upper()}...]", first_column)
    usages = re.findall(r"^perdure((?: [a-z]+)+)(.*(?:\n .*)*)", synopsis, re.MULTILINE)
    return {command.strip(): options_in(rest) for command, rest in usages}


def real_commands(perdure, *words: str) -> dict[str, set[str]]:
    """Each command at or below `words`, with the options that its --help lists."""
    own, _, below = perdure(*words, "--help").out.lower().partition("\nsubcommands:\n")
    if not below:
        listed = re.findall(r"^ {2,}((?:-\w, ?)?--\S+)", own, re.MULTILINE)
        return {" ".join(words): options_in(" ".join(listed)) - COMMON_OPTIONS}
    commands = {}
    for name in re.findall(r"^  ([a-z]+)", below, re.MULTILINE):
        commands |= real_commands(perdure, *words, name)
    return commands


def test_the_synopsis_has_exactly_the_commands_and_options_of_help(perdure):
    assert documented_commands() == real_commands(perdure)
