"""A server of this process's own, on loopback. It ends with the process, however that ends."""

import json
import os
import secrets
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import perdure_binary
from perdure.errors import BadInputError, UnavailableError, in_python_terms

EXIT_BAD_INPUT = 2
DYING_SECONDS = 1.0
LONGEST_GRACE = 86_400

_processes: weakref.WeakSet[subprocess.Popen[bytes]] = weakref.WeakSet()


def _drop_lifelines() -> None:
    """A forked child would otherwise keep the server, and so its sessions, after we are killed."""
    for process in _processes:
        if process.stdin:
            process.stdin.close()


os.register_at_fork(after_in_child=_drop_lifelines)


class PrivateServer:
    def __init__(self, agent_files: Sequence[Path], store: str | None) -> None:
        try:
            program = perdure_binary.find()
        except perdure_binary.UnusableError as error:
            raise UnavailableError(str(error)) from None
        self.token = secrets.token_urlsafe(32)
        self._command = [str(program), "serve", *map(str, agent_files)]
        self._command += ["--port=0", "--json", "--attached", "--private"]
        self._command.append(
            f"--grace={LONGEST_GRACE}"
        )  # It is ended when its worker's has passed.
        # A later start must find the same store, workspace and keys.
        self._directory = os.getcwd()
        self._environment = (
            os.environ | {"PERDURE_TOKEN": self.token} | ({"PERDURE_STORE": store} if store else {})
        )
        self._start()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def restart_if_ending(self) -> None:
        """The token stays, and `url` changes. A dying process loses its sockets a moment early."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(DYING_SECONDS)
        if self.has_ended:
            self.close()
            self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self._command,
            cwd=self._directory,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for Python, which may catch it and go on.
        )
        _processes.add(self._process)
        self._ready = False
        self._complaints: deque[str] = deque(maxlen=20)
        self._listener = threading.Thread(target=self._pass_on_warnings, daemon=True)
        self._listener.start()
        try:
            self.url = self._await_url()
        except BaseException:
            self.close()
            raise

    def _pass_on_warnings(self) -> None:
        """Through sys.stderr, which is where a notebook or a test looks."""
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                text = in_python_terms(line.decode(errors="replace"))
                if text.startswith("perdure: warning: ") or self._ready:
                    print(text, end="", file=sys.stderr)
                else:
                    self._complaints.append(text.removeprefix("perdure: "))

    def _await_url(self) -> str:
        assert self._process.stdout
        with self._process.stdout as output:
            line = output.readline()
        said = json.loads(line or "{}")
        if "url" in said:
            self._ready = True
            return str(said["url"])
        status = self._process.wait()
        self._listener.join()
        complaint = "".join(self._complaints).strip() or f"the server ended with status {status}"
        error = said.get("error", {"message": complaint})
        kind = BadInputError if status == EXIT_BAD_INPUT else UnavailableError
        raise kind(error["message"], None, error.get("code"), error.get("facts"))

    def wind_down(self) -> None:
        """Has it start nothing more, and end once its calls with effects have finished."""
        self._process.terminate()

    def wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(seconds, 0))

    def close(self) -> None:
        """To the sessions that it is running, this is a crash."""
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()
        self._listener.join()
