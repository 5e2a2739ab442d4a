"""Runs `podrank serve` or `podrank decide` as a real process."""

import json
import ssl
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from sandbox.http import Http
from sandbox.objects import Manifest
from sandbox.process import LOOPBACK, Process, free_port
from sandbox.waiting import wait_for

OWN_NAMESPACE = "podrank-system"


def read_metric(probes: Http, name: str, labels: Mapping[str, str]) -> float:
    """The sum of the samples called `name` that have these labels."""
    families = text_string_to_metric_families(probes.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Podrank(Process):
    """Starts at once, on free ports. As a context manager it waits for /readyz and kills at the end.

    `directory` receives the log, the policy file and, unless `cert_dir` is given, the certificates.
    `launcher` goes before the command, as in `["taskset", "-c", "0"]`.
    """

    def __init__(
        self,
        command: str,
        directory: Path,
        *,
        kubeconfig: Path | None = None,
        snapshot: Path | None = None,
        policy: Manifest | str | None = None,
        namespace: str = OWN_NAMESPACE,
        cert_dir: Path | None = None,
        port: int | None = None,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        if (kubeconfig is None) == (snapshot is None):
            raise ValueError("give exactly one of kubeconfig and snapshot")
        self.port, probe_port = port or free_port(), free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.probes = Http(f"http://{LOOPBACK}:{probe_port}")
        self.cert_dir = cert_dir or directory / "certs"
        self.cert_dir.mkdir(parents=True, exist_ok=True)
        directory.mkdir(parents=True, exist_ok=True)
        self.policy_path = directory / f"{command}-{probe_port}-policy.yaml"
        self.write_policy(policy or {})
        arguments = [
            f"--kubeconfig={kubeconfig}" if kubeconfig else f"--snapshot={snapshot}",
            f"--policy={self.policy_path}",
            f"--listen={LOOPBACK}:{self.port}",
            f"--probe-listen={LOOPBACK}:{probe_port}",
            f"--cert-dir={self.cert_dir}",
            f"--namespace={namespace}",
            *flags,
        ]
        log_path = directory / f"{command}-{probe_port}.log"
        super().__init__([*launcher, sys.executable, "-m", "webhook", command, *arguments], log_path, env)

    def __enter__(self) -> Self:
        self.wait_until(self.is_ready)
        return self

    def is_ready(self) -> bool:
        return self.probes.get("/readyz").status == 200

    @cached_property
    def https(self) -> Http:
        """A client for the TLS port that checks the server's certificate."""
        return Http(self.url, ssl.create_default_context(cafile=self.cert_dir / "ca.crt"))

    def write_policy(self, policy: Manifest | str) -> None:
        """Replaces the file in one step. The server notices a little later."""
        draft = self.policy_path.with_suffix(".draft")
        draft.write_text(policy if isinstance(policy, str) else json.dumps(policy))
        draft.replace(self.policy_path)

    def metric(self, name: str, **labels: str) -> float:
        return read_metric(self.probes, name, labels)

    def wait_for_log(self, text: str) -> None:
        wait_for(lambda: text in self.log(), f"{text!r} in {self.log_path}")
