"""Cores, and what Linux reports of a process."""

import os
import platform
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path

from sandbox.binaries import ROOT, binary

CORES = sorted(os.sched_getaffinity(0))
IDLE_SECONDS, IDLE_TRIES = 0.2, 50


@contextmanager
def _on_core(core: int, pid: int = 0) -> Iterator[None]:
    """Threads and processes inherit the core, and Go programs size their thread pool by it."""
    before = os.sched_getaffinity(pid)
    os.sched_setaffinity(pid, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(pid, before)


def server_core() -> AbstractContextManager[None]:
    """Start whatever is being measured inside this."""
    return _on_core(CORES[0])


def load_core() -> AbstractContextManager[None]:
    return _on_core(CORES[-1])


def moved_to_load_core(pid: int) -> AbstractContextManager[None]:
    """Moves the main thread only, which is where podrank does its work."""
    return _on_core(CORES[-1], pid)


def _field(path: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.+)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else ""


def _megabytes(path: str, name: str) -> float:
    return int(_field(path, name).removesuffix(" kB")) * 1024 / 1e6


def resident_megabytes(pid: int) -> float:
    return _megabytes(f"/proc/{pid}/status", "VmRSS")


def peak_megabytes(pid: int) -> float:
    return _megabytes(f"/proc/{pid}/status", "VmHWM")


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = after_name[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(*pids: int) -> None:
    """A Go program collects its garbage after its work is done, on the core that the next in turn needs."""
    for _ in range(IDLE_TRIES):
        before = sum(map(cpu_seconds, pids))
        time.sleep(IDLE_SECONDS)
        if sum(map(cpu_seconds, pids)) - before < IDLE_SECONDS / 10:
            return


def hardware() -> str:
    processor = _field("/proc/cpuinfo", "model name") or platform.machine()
    memory = _megabytes("/proc/meminfo", "MemTotal") / 1000
    return f"{processor}, {len(CORES)} cores, {memory:.0f} GB, Linux {platform.release()}"


def _version_from(*command: str | Path) -> str:
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.search(r"\d+\.\d+\.\d+", printed)
    return found[0] if found else "unknown"


def versions() -> dict[str, str]:
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    return {
        "podrank": f"{version('podrank')} {commit}".strip(),
        "Python": platform.python_version(),
        **{name: version(name) for name in ("aiohttp", "msgspec", "numpy", "uvloop")},
        "Kubernetes": _version_from(binary("kube-apiserver"), "--version"),
        "OPA": _version_from(binary("opa"), "version"),
        "wrk": _version_from("wrk", "--version"),
    }
