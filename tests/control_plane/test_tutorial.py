"""Runs the commands of docs/tutorial.md in the sandbox, and looks for the output that the page shows."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from sandbox.binaries import ROOT
from sandbox.process import Process

STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def pattern(line):
    """Any spacing will do, and `...` stands for anything."""
    return ".*".join(" +".join(map(re.escape, part.split())) for part in line.split("..."))


def test_the_tutorial_works_as_written(tool, tmp_path, monkeypatch):
    for program in ("etcd", "kube-apiserver", "kubectl", "helm"):
        tool(program)
    monkeypatch.chdir(ROOT)
    steps = STEP.findall((ROOT / "docs" / "tutorial.md").read_text())
    assert steps
    with Process([sys.executable, "-m", "sandbox"], tmp_path / "sandbox.log") as sandbox:
        sandbox.wait_until(lambda: "Ctrl-C" in sandbox.log())
        [(export, kubeconfig)] = re.findall(r"(export KUBECONFIG=(\S+) .*)", sandbox.log())
        server = urlsplit(yaml.safe_load(Path(kubeconfig).read_bytes())["clusters"][0]["cluster"]["server"])
        environment = os.environ | {"KUBECACHEDIR": str(tmp_path), "COLUMNS": "200"}
        for commands, shown in steps:
            script = ["sh", "-e", "-c", f"{export}\n{commands}"]
            done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=180)
            assert done.returncode == 0, commands + done.stdout + done.stderr
            for line in shown.splitlines():
                assert re.search(pattern(line), done.stdout), f"{line!r} is not in:\n{done.stdout}"

        sandbox.popen.send_signal(signal.SIGINT)
        assert sandbox.popen.wait(60) == 0, sandbox.log()
        assert not Path(kubeconfig).parent.exists()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((server.hostname, server.port))
