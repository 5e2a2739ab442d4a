"""Child processes that log to a file and never outlive their parent, and ports for them."""

import random
import socket
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import Self

from sandbox.waiting import wait_for

LOOPBACK = "127.0.0.1"
PORTS = range(20_000, 32_000)
"""Below the ephemeral range, so no outgoing connection takes a port before its server binds it."""
CLAIMS_KEPT = 128
"""Far more than are ever waiting to be bound, and far below the usual limit of 1,024 open files."""

_claims: deque[socket.socket] = deque()
_claims_lock = threading.Lock()


class StartFailed(Exception):
    """A process exited, or never became ready. The message ends with its log."""


def free_port() -> int:
    """A free TCP port. Holding the UDP port of that number keeps other callers off it."""
    for port in random.SystemRandom().sample(PORTS, 200):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((LOOPBACK, port))
            with socket.socket() as trial:
                trial.bind((LOOPBACK, port))
        except OSError:
            claim.close()
            continue
        with _claims_lock:
            _claims.append(claim)
            if len(_claims) > CLAIMS_KEPT:
                _claims.popleft().close()
        return port
    raise StartFailed(f"no free port on {LOOPBACK} between {PORTS.start} and {PORTS.stop}")


class Process:
    """Starts at once. Output is appended to `log_path`."""

    def __init__(
        self, command: Sequence[str | Path], log_path: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log_path = log_path
        # The guard leads the child's process group and kills it when our end of the pipe closes,
        # which happens however we die. PR_SET_PDEATHSIG would follow the starting thread instead.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        with log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                process_group=self._guard.pid,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self.popen.pid

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Polls `ready`, which may fail to connect. Gives up early if the process exits."""
        try:
            wait_for(lambda: self.popen.poll() is not None or ready(), ignore=(OSError, HTTPException))
            if self.popen.returncode is None:
                return
            problem = f"exited with status {self.popen.returncode}"
        except TimeoutError as error:
            problem = f"never became ready ({error})"
        self.kill()
        tail = "\n".join(self.log().splitlines()[-40:])
        raise StartFailed(f"{self.log_path.stem} {problem}. Its log ends:\n{tail}")

    def terminate(self, timeout: float = 60) -> int:
        """Sends SIGTERM, as a kubelet would, and returns the exit status."""
        self.popen.terminate()
        try:
            return self.popen.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()
        if self._guard.returncode is None:
            self._guard.communicate()
