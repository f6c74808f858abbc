"""Serves a small real model on loopback, until interrupted.

After `./dev test --live` has installed its packages, run this with build/venv/bin/python.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from conversion import GRANITE, Recipe, write_gguf

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perdure"
CONTEXT_WINDOW = 8192
START_SECONDS = 120

# Ignores any proxy that the environment names, which could not reach our loopback.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class LiveModel:
    base_url: str
    name: str


class SetupError(Exception):
    """Says what the user has to put right."""


def llama_server() -> Path:
    if found := shutil.which("llama-server"):
        return Path(found)
    prefix = CACHE / "llama.cpp"
    program = prefix / "bin" / "llama-server"
    if not program.exists():
        if not shutil.which("micromamba"):
            raise SetupError(
                "put llama.cpp's llama-server on PATH, or micromamba to install it with; "
                "or set PERDURE_LIVE_URL and PERDURE_LIVE_MODEL to use a server that is running"
            )
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        subprocess.run([*create, "--channel", "conda-forge", "llama.cpp=*=cpu*"], check=True)
    return program


def model_file(recipe: Recipe) -> Path:
    file = CACHE / f"{recipe.name}-{recipe.matrices.name.lower()}.gguf"
    if not file.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # An interrupted conversion must not pass for a finished one.
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch) / file.name
            write_gguf(recipe, draft)
            draft.replace(file)
    return file


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_ready(server: subprocess.Popen[bytes], origin: str, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        # The server refuses connections at first, then answers 503 while it loads the model.
        with suppress(OSError), direct.open(f"{origin}/health", timeout=5):
            return
        time.sleep(0.1)
    raise SetupError(f"llama-server did not start; see {log}")


@contextmanager
def serve(recipe: Recipe = GRANITE) -> Iterator[LiveModel]:
    """Runs llama-server, first installing it and the model if need be."""
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    command = [
        llama_server(),
        *("--model", model_file(recipe)),
        *("--alias", recipe.name),
        *("--host", "127.0.0.1", "--port", str(port)),
        *("--ctx-size", str(CONTEXT_WINDOW)),
        # One slot, so that each request finds the one before it in the cache.
        *("--parallel", "1"),
        # A model this small goes astray when it samples.
        *("--temp", "0"),
        # conda-forge's build converts 16-bit floats in software; avoiding them speeds up replies.
        *("--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"),
        # The model's own template is what turns its output into tool_calls.
        "--jinja",
    ]
    if recipe is GRANITE:
        # It may loop. It would also make all of a task's calls in one reply, inventing the results
        # that later ones need, even if the request forbids that. So it stops before a second call.
        command += ["--predict", "512", "--reverse-prompt", "\n<tool_call>"]
    else:
        # It would think for a thousand tokens, at about one a second on two cores.
        command += ["--chat-template-kwargs", '{"enable_thinking": false}']
    log = CACHE / "llama-server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as server,
    ):
        try:
            wait_until_ready(server, origin, log)
            yield LiveModel(f"{origin}/v1", recipe.name)
        finally:
            server.kill()  # It has nothing to save.


@contextmanager
def configured_or_served() -> Iterator[LiveModel]:
    """The server that the environment names, or else one of our own."""
    url, name = os.environ.get("PERDURE_LIVE_URL"), os.environ.get("PERDURE_LIVE_MODEL")
    if url and name:
        yield LiveModel(url.rstrip("/"), name)
    elif url or name:
        raise SetupError("set both PERDURE_LIVE_URL and PERDURE_LIVE_MODEL, or neither")
    else:
        with serve() as model:
            yield model


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stops the server, as Ctrl-C does.
    try:
        with suppress(KeyboardInterrupt), serve() as model:
            print("Serving until Ctrl-C. In another terminal:")
            print(f"  ./dev demo --model {model.name} --base-url {model.base_url}", flush=True)
            signal.pause()
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
