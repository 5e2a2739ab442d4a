"""A real kube-scheduler that asks a `podrank decide` on loopback, as the shipped configuration has it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from certs.directory import AUTHORITIES, LOCAL_LIFETIME, LOCAL_NAMES, write_directory
from certs.issuing import Authority, certificates_pem
from sandbox.binaries import ROOT
from sandbox.objects import Manifest
from sandbox.podrank import OWN_NAMESPACE, Podrank

MANIFESTS = ROOT / "manifests" / "scheduler"
SERVICE_NAME = f"podrank-decide.{OWN_NAMESPACE}.svc"
CLIENT_NAME = "kube-scheduler"
RETRY_SOON = "--pod-max-in-unschedulable-pods-duration=1s"
"""A refused pod is tried again at the scheduler's next sweep. Those are 30 s apart."""


class Credentials:
    """A CA of its own, the sidecar's certificate in `server`, and the scheduler's in `client`."""

    def __init__(self, directory: Path) -> None:
        self.server, self.client = directory / "server", directory / "client"
        now = datetime.now(UTC)
        authority = Authority.create(at=now)
        trusted = certificates_pem([authority.certificate])
        serving = authority.issue_server([SERVICE_NAME, *LOCAL_NAMES], at=now, lifetime=LOCAL_LIFETIME)
        calling = authority.issue_client(CLIENT_NAME, at=now, lifetime=LOCAL_LIFETIME)
        write_directory(self.server, serving, trusted)
        write_directory(self.client, calling, trusted)

    def sidecar(self, directory: Path, *flags: str, **options: Any) -> Podrank:
        """A `podrank decide` that answers only the holder of `client`."""
        guard = [f"--client-ca={self.server / AUTHORITIES}", f"--client-name={CLIENT_NAME}"]
        return Podrank("decide", directory, cert_dir=self.server, flags=[*guard, *flags], **options)


def scheduler_configuration(url: str, client: Path) -> Manifest:
    """The shipped file, with the sidecar's address and the folder of the client certificate put in."""
    configuration: Manifest = yaml.safe_load((MANIFESTS / "kube-scheduler.yaml").read_bytes())
    [extender] = configuration["extenders"]
    extender["urlPrefix"] = url + urlsplit(extender["urlPrefix"]).path
    tls = extender["tlsConfig"]
    tls |= {key: str(client / Path(path).name) for key, path in tls.items() if key.endswith("File")}
    return configuration
