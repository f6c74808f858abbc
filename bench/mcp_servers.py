"""Real MCP servers, installed under build/ and started without a network, to list their tools."""

import subprocess
import sys
from pathlib import Path
from typing import Any

NPM = {
    "files": ("@modelcontextprotocol/server-filesystem@2026.8.31", "mcp-server-filesystem", "."),
    "github": ("@modelcontextprotocol/server-github@2025.4.8", "mcp-server-github"),
    "hubspot": ("@hubspot/mcp-server@0.4.0", "mcp-hubspot"),
    "maps": ("@modelcontextprotocol/server-google-maps@0.6.2", "mcp-server-google-maps"),
    "memory": ("@modelcontextprotocol/server-memory@2026.8.31", "mcp-server-memory"),
    "notion": ("@notionhq/notion-mcp-server@2.5.2", "notion-mcp-server"),
    "playwright": ("@playwright/mcp@0.0.83", "playwright-mcp"),
    "slack": ("@modelcontextprotocol/server-slack@2025.4.25", "mcp-server-slack"),
}
# Their requirements conflict, so each has an environment of its own.
PYPI = {
    "atlassian": ("mcp-atlassian==0.23.1", "mcp-atlassian"),
    "excel": ("excel-mcp-server==2.2.2", "excel-mcp-server", "stdio"),
    "git": ("mcp-server-git==2026.10.19", "mcp-server-git"),
    "redis": ("redis-mcp-server==0.5.1", "redis-mcp-server"),
}
# Some refuse to start, or list nothing, without these. None is a credential.
PLACEHOLDERS = {
    "GOOGLE_MAPS_API_KEY": "unset",
    "PRIVATE_APP_ACCESS_TOKEN": "unset",
    "SLACK_BOT_TOKEN": "unset",
    "SLACK_TEAM_ID": "unset",
    "JIRA_URL": "https://jira.invalid",
    "JIRA_PERSONAL_TOKEN": "unset",
    "CONFLUENCE_URL": "https://confluence.invalid",
    "CONFLUENCE_PERSONAL_TOKEN": "unset",
    "TOOLSETS": "all",
}


def install(folder: Path) -> None:
    if not all((folder / "node_modules/.bin" / entry[1]).exists() for entry in NPM.values()):
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(folder)]
        subprocess.run([*npm, *(entry[0] for entry in NPM.values())], check=True)
    for name, (package, program, *_) in PYPI.items():
        if not (folder / name / "bin" / program).exists():
            subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
            subprocess.run([folder / name / "bin/pip", "install", "--quiet", package], check=True)


def entries(folder: Path, home: Path) -> dict[str, Any]:
    """The [mcp] table of an agent file. The servers can write only under `home`."""
    sandbox = ["--unshare-net", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev"]
    sandbox += ["--bind", str(home), str(home), "--setenv", "TMPDIR", str(home)]
    launch = home / "launch.sh"
    exports = "".join(f"export {name}={value}\n" for name, value in PLACEHOLDERS.items())
    launch.write_text(exports + 'exec "$@"\n')
    programs = {name: (folder / "node_modules/.bin", entry) for name, entry in NPM.items()}
    programs |= {name: (folder / name / "bin", entry) for name, entry in PYPI.items()}
    return {
        name: {
            "command": "bwrap",
            "args": [*sandbox, "sh", str(launch), str(place / program), *arguments],
            "timeout": 300,
        }
        for name, (place, (_, program, *arguments)) in programs.items()
    }
