"""What a server process is started with."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_ADDRESS = re.compile(r"(?P<host>\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9.-]*):(?P<port>[0-9]{1,5})")
_SCHEDULER_NAME = re.compile(r"[^\s,]+")


class CannotStart(Exception):
    """A fault at start-up. The message names the flag or file, and the fix."""


@dataclass(frozen=True)
class Address:
    """A host and port to listen on. An empty host is every interface."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Address:
        """HOST:PORT, [IPV6]:PORT, or :PORT for every interface of both families."""
        form = _ADDRESS.fullmatch(text.strip())
        if not form or int(form["port"]) > 65535:
            raise CannotStart(f"{flag} {text!r} is not HOST:PORT, such as 127.0.0.1:8443")
        return cls(form["host"].strip("[]"), int(form["port"]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Settings:
    """A server's flags, checked against each other."""

    role: Literal["serve", "decide"]
    listen: Address
    probe_listen: Address
    policy: Path | None = None
    kubeconfig: Path | None = None
    snapshot: Path | None = None
    namespace: str = ""
    preempt_for: frozenset[str] = frozenset()
    cert_dir: Path | None = None
    cert_secret: str | None = None
    cert_names: Sequence[str] = ()
    webhook_configuration: str | None = None
    client_ca: Path | None = None
    client_names: Sequence[str] = ()
    token_file: Path | None = None
    shutdown_delay: float = 0

    def __post_init__(self) -> None:
        for broken, message in self._conflicts():
            if broken:
                raise CannotStart(message)

    @property
    def authenticates(self) -> bool:
        return bool(self.client_names or self.token_file)

    def _conflicts(self) -> list[tuple[object, str]]:
        keeps_secret = self.cert_secret and self.role == "serve"
        return [
            (self.kubeconfig and self.snapshot, "give --kubeconfig or --snapshot, not both"),
            (
                not all(map(_SCHEDULER_NAME.fullmatch, self.preempt_for)),
                "--preempt-for must be one scheduler's name, such as default-scheduler; repeat it for more",
            ),
            (self.cert_dir and self.cert_secret, "give --cert-dir or --cert-secret, not both"),
            (
                self.cert_secret and self.snapshot,
                "--cert-secret needs a cluster; with --snapshot use --cert-dir",
            ),
            (
                self.cert_secret and not self.namespace,
                "--cert-secret needs --namespace, where the Secret lives",
            ),
            (keeps_secret and not self.cert_names, "--cert-secret needs --cert-name, the Service's DNS name"),
            (
                self.webhook_configuration and not self.cert_secret,
                "--webhook-configuration publishes the CA of --cert-secret; give that too",
            ),
            (
                not all(name and name.isascii() for name in self.cert_names),
                "--cert-name must be an IP address or an ASCII DNS name",
            ),
            (
                self.client_ca and not self.client_names,
                "--client-ca needs --client-name: without it, every certificate from that CA would be let in",
            ),
            (
                self.client_names and not (self.client_ca or self.cert_secret),
                "--client-name needs --client-ca, or --cert-secret to trust podrank's own CA",
            ),
            (
                self.role == "decide" and not self.listen.is_loopback and not self.authenticates,
                f"--listen {self.listen} is reachable from other hosts, and verdicts name every tenant's "
                "pods; give --client-ca with --client-name, or --token-file",
            ),
        ]
