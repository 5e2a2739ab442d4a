"""Runs one of podrank's pods, as a kubelet would.

A container is a process that runs the stored Deployment's own arguments and finds the API server as a pod
does. Only what a container runtime would give it differs: mount paths, and a loopback address of its own.
"""

import base64
import itertools
import os
import ssl
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from cryptography.x509 import Certificate

from certs.issuing import parse_certificates
from sandbox.control_plane import ControlPlane
from sandbox.http import Http
from sandbox.objects import Manifest, ref
from sandbox.podrank import OWN_NAMESPACE, read_metric
from sandbox.process import LOOPBACK, Process

ENDPOINT_LAG = 0.5
"""Seconds for which a pod still gets new connections after SIGTERM."""

IN_POD = """
import sys
from kubernetes_asyncio.config import incluster_config
incluster_config.SERVICE_TOKEN_FILENAME, incluster_config.SERVICE_CERT_FILENAME = sys.argv[1:3]
from webhook.cli.main import app
app(sys.argv[3:])
"""
TOKEN_SECONDS = 7 * 86400

_versions = itertools.count()


class Container(Process):
    def __init__(self, pod: "Pod", spec: Manifest) -> None:
        self.ports: dict[str, int] = {port["name"]: port["containerPort"] for port in spec["ports"]}
        self.probes = Http(f"http://{pod.ip}:{self.ports[spec['name'] + '-probes']}")
        mounts: dict[str, str] = {
            each["mountPath"]: str(pod.root / each["name"]) for each in spec["volumeMounts"]
        }

        def relocated(argument: str) -> str:
            flag, equals, value = argument.partition("=")
            if inside := next((path for path in mounts if value.startswith(path)), None):
                value = mounts[inside] + value.removeprefix(inside)
            return flag + equals + (pod.ip + value if flag.endswith("listen") else value)

        environment = os.environ | {
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": str(pod.api_port),
            "TMPDIR": mounts["/tmp"],
            **{variable["name"]: variable["value"] for variable in spec.get("env", ())},
        }
        self._ready_path = (
            spec["readinessProbe"]["httpGet"]["path"] if "readinessProbe" in spec else "/healthz"
        )
        account = [pod.root / "account" / "token", pod.control_plane.ca_file]
        arguments = [*map(str, account), *map(relocated, spec["args"])]
        super().__init__(
            [sys.executable, "-c", IN_POD, *arguments], pod.root / f"{spec['name']}.log", environment
        )

    def is_ready(self) -> bool:
        return self.probes.get(self._ready_path).status == 200

    def metric(self, name: str, **labels: str) -> float:
        return read_metric(self.probes, name, labels)


class Pod:
    """Starts at once: every container of the template, or `only` that one."""

    def __init__(
        self, control_plane: ControlPlane, template: Manifest, ip: str, api_port: int, only: str | None
    ) -> None:
        self.control_plane, self.ip, self.api_port = control_plane, ip, api_port
        self.labels, self.spec = template["metadata"]["labels"], template["spec"]
        self.root = control_plane.directory / f"pod-{ip}"
        self.in_service = False
        self.mount_volumes()
        account = self.spec["serviceAccountName"]
        self.mount_token(control_plane.service_account_token(OWN_NAMESPACE, account, TOKEN_SECONDS))
        self.containers: dict[str, Container] = {}
        for container in self.spec["containers"]:
            if only in (None, container["name"]):
                self.start(container["name"])

    def __getitem__(self, name: str) -> Container:
        return self.containers[name]

    def start(self, name: str) -> None:
        [spec] = [container for container in self.spec["containers"] if container["name"] == name]
        self.containers[name] = Container(self, spec)

    def wait_until_ready(self) -> Self:
        for container in self.containers.values():
            container.wait_until(container.is_ready)
        self.in_service = True
        return self

    def mount_token(self, token: str) -> None:
        _project(self.root / "account", {"token": token.encode()})

    def mount_volumes(self) -> None:
        kube = self.control_plane.kube
        for volume in self.spec["volumes"]:
            files = {}
            if source := volume.get("configMap"):
                data = kube.get(ref("ConfigMap", source["name"], OWN_NAMESPACE)).get("data", {})
                files = {name: text.encode() for name, text in data.items()}
            if source := volume.get("secret"):
                files = decoded(kube.get(ref("Secret", source["secretName"], OWN_NAMESPACE)))
            _project(self.root / volume["name"], files)

    def served_certificate(self, container: str = "webhook") -> Certificate:
        pem = ssl.get_server_certificate((self.ip, self[container].ports[container]))
        return parse_certificates(pem.encode(), "the handshake")[0]

    def terminate(self) -> list[int]:
        """Returns the exit statuses."""
        for container in self.containers.values():
            container.popen.terminate()
        time.sleep(ENDPOINT_LAG)
        self.in_service = False
        grace = self.spec["terminationGracePeriodSeconds"]
        return [container.popen.wait(grace) for container in self.containers.values()]

    def kill(self) -> None:
        self.in_service = False
        for container in self.containers.values():
            container.kill()

    def log(self) -> str:
        return "".join(container.log() for container in self.containers.values())


def decoded(secret: Manifest) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}


def _project(directory: Path, files: Mapping[str, bytes]) -> None:
    """Writes a volume as the kubelet does: a new folder, then one swap of the `..data` link."""
    version = directory / f"..{next(_versions)}"
    version.mkdir(parents=True)
    for name, content in files.items():
        (version / name).write_bytes(content)
    (directory / "..new").symlink_to(version.name)
    (directory / "..new").replace(directory / "..data")
    for name in files:
        if not (directory / name).is_symlink():
            (directory / name).symlink_to(f"..data/{name}")
