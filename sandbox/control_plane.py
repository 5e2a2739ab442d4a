"""etcd, kube-apiserver and, on request, kube-scheduler and kube-controller-manager."""

import base64
import json
import secrets
import ssl
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ipaddress import IPv4Network
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandbox.binaries import binary
from sandbox.http import Http
from sandbox.kube import Kube
from sandbox.objects import Manifest, ref
from sandbox.process import LOOPBACK, Process, free_port

MEMORY_DISK = Path("/dev/shm")
"""etcd syncs every write, and here that costs nothing."""
CLIENT_QPS = 1000
"""For the scheduler and the controllers, whose defaults of 50 and 20 would set the pace of a test."""


class Component(Process):
    """A scheduler or controller manager."""

    http: Http

    def metrics(self) -> str:
        return self.http.get("/metrics").text


class ControlPlane:
    """A context manager. Several can run at once; nothing listens off loopback.

    `directory` receives the logs and kubeconfigs (default: a temporary one). `users` maps extra
    user names to their groups; their tokens are in `tokens`. `flags` go to kube-apiserver, last.
    """

    kube: Kube
    """An administrator's client."""
    kubeconfig: Path
    """An administrator's kubeconfig."""
    directory: Path
    api_server: Process

    def __init__(
        self,
        directory: Path | None = None,
        *,
        users: Mapping[str, Sequence[str]] | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        self._chosen_directory = directory
        self._groups = {"admin": ["system:masters"], **(users or {})}
        self._flags = flags
        self._cleanup = ExitStack()
        self.tokens = {name: secrets.token_hex(16) for name in self._groups}
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.etcd_url = f"http://{LOOPBACK}:{free_port()}"
        # Made from the port, so no two running control planes share a ClusterIP.
        self.service_range = IPv4Network(f"127.{self.port >> 8}.{self.port & 255}.0/24")

    def __enter__(self) -> Self:
        try:
            self.directory = (self._chosen_directory or self._temporary_directory()).resolve()
            self.directory.mkdir(parents=True, exist_ok=True)
            self._write_credentials()
            self._start_etcd()
            self.start_api_server()
            self.kube = self.client(self.tokens["admin"])
            self.kubeconfig = self.write_kubeconfig("admin")
            self.api_server.wait_until(lambda: self.kube.find(ref("Namespace", "default")))
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def ca_file(self) -> Path:
        """kube-apiserver makes this itself: its certificate, then the CA that signed it."""
        return self.directory / "pki" / "apiserver.crt"

    def client(self, token: str) -> Kube:
        return Kube(self._http(self.url, token))

    def service_account_token(self, namespace: str, name: str, seconds: int = 3600) -> str:
        path = self.kube.path(ref("ServiceAccount", name, namespace))
        reply = self.kube.call("POST", f"{path}/token", {"spec": {"expirationSeconds": seconds}})
        return str(reply["status"]["token"])

    def write_kubeconfig(self, name: str, *, token: str = "", server: str = "") -> Path:
        """By default, for the administrator and straight to the API server."""
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token or self.tokens["admin"]}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        return self._write(f"{name}.kubeconfig", json.dumps(config))

    def start_api_server(self) -> None:
        signing_key = self.directory / "service-accounts.key"
        command = [
            str(binary("kube-apiserver")),
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            f"--cert-dir={self.ca_file.parent}",
            f"--service-cluster-ip-range={self.service_range}",
            "--endpoint-reconciler-type=none",  # Endpoints may not hold a loopback address
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            # Each of these would wait for a controller that is not running.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._flags,
        ]
        self.api_server = self._cleanup.enter_context(Process(command, self.directory / "kube-apiserver.log"))
        self.api_server.wait_until(self._api_server_is_ready)

    def stop_api_server(self) -> None:
        self.api_server.kill()

    def restart_api_server(self) -> None:
        """Same port, certificate and data."""
        self.stop_api_server()
        self.start_api_server()

    def start_scheduler(self, configuration: Manifest | None = None, flags: Sequence[str] = ()) -> Component:
        """Runs a KubeSchedulerConfiguration, with its kubeconfig replaced and leader election off."""
        connection = (configuration or {}).get("clientConnection", {})
        complete = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            **(configuration or {}),
            "clientConnection": {
                "qps": CLIENT_QPS,
                "burst": CLIENT_QPS,
                **connection,
                "kubeconfig": str(self.kubeconfig),
            },
            "leaderElection": {"leaderElect": False},
        }
        path = self._write("kube-scheduler.json", json.dumps(complete))
        return self._start_component("kube-scheduler", [f"--config={path}", *flags])

    def start_controllers(self, *controllers: str, flags: Sequence[str] = ()) -> Component:
        """For example "deployment", "replicaset", "job", "disruption" or "garbagecollector"."""
        own_flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--kube-api-qps={CLIENT_QPS}",
            f"--kube-api-burst={CLIENT_QPS}",
            "--leader-elect=false",
        ]
        return self._start_component("kube-controller-manager", [*own_flags, *flags])

    def _start_component(self, name: str, flags: Sequence[str]) -> Component:
        port = free_port()
        command = [
            str(binary(name)),
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={self.ca_file}",
            f"--tls-private-key-file={self.ca_file.with_suffix('.key')}",
            "--authorization-always-allow-paths=/healthz,/metrics",
            *flags,
        ]
        component = self._cleanup.enter_context(Component(command, self.directory / f"{name}.log"))
        component.http = self._http(f"https://{LOOPBACK}:{port}")
        component.wait_until(lambda: component.http.get("/healthz").status == 200)
        return component

    def _start_etcd(self) -> None:
        peer_url = f"http://{LOOPBACK}:{free_port()}"
        data = self._temporary_directory(MEMORY_DISK if MEMORY_DISK.is_dir() else None)
        command = [
            str(binary("etcd")),
            f"--data-dir={data}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        ]
        etcd = self._cleanup.enter_context(Process(command, self.directory / "etcd.log"))
        health = self._http(self.etcd_url)
        etcd.wait_until(lambda: health.get("/health").status == 200)

    def _api_server_is_ready(self) -> bool:
        return self._http(self.url, self.tokens["admin"]).get("/readyz").status == 200

    def _http(self, url: str, token: str = "") -> Http:
        tls = ssl.create_default_context(cafile=self.ca_file) if url.startswith("https:") else None
        http = Http(url, tls, {"Authorization": f"Bearer {token}"} if token else None)
        self._cleanup.callback(http.close)
        return http

    def _write_credentials(self) -> None:
        rows = (f'{self.tokens[name]},{name},{name},"{",".join(of)}"\n' for name, of in self._groups.items())
        self._write("tokens.csv", "".join(rows))
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        self._write("service-accounts.key", key.decode())

    def _write(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.touch(0o600)
        path.write_text(text)
        return path

    def _temporary_directory(self, parent: Path | None = None) -> Path:
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="podrank-", dir=parent)))
