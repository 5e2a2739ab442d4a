"""The chart, applied to a real API server, with this module standing in for the kubelet.

A container is a process that runs the stored Deployment's own arguments and finds the API server as a pod
does. Only what a container runtime would give it differs: mount paths, and a loopback address of its own.
"""

import base64
import itertools
import os
import ssl
import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from http.client import HTTPException

import yaml

from certs.directory import write_directory
from certs.issuing import certificates_pem, parse_certificates
from certs.layout import read_keyring
from sandbox import objects
from sandbox.http import Http
from sandbox.kube import ApiError
from sandbox.manifests import PREAMBLE, render
from sandbox.podrank import OWN_NAMESPACE, Podrank
from sandbox.process import LOOPBACK, Process, free_port
from sandbox.waiting import wait_for
from tests.support.service_proxy import ServiceProxy

SECRET = objects.ref("Secret", "podrank-certs", OWN_NAMESPACE)
CONFIGURATION = objects.ref(
    "MutatingWebhookConfiguration", "podrank", api_version="admissionregistration.k8s.io/v1"
)
SHUTDOWN_DELAY = 2
ENDPOINT_LAG = 0.5
"""Seconds for which a pod still gets new connections after SIGTERM."""

IN_POD = """
import sys
from kubernetes_asyncio.config import incluster_config
incluster_config.SERVICE_TOKEN_FILENAME, incluster_config.SERVICE_CERT_FILENAME = sys.argv[1:3]
from webhook.cli.main import app
app(sys.argv[3:])
"""


def merged(base, changes):
    nested = {key: merged(base[key], changes[key]) for key in base if isinstance(changes.get(key), dict)}
    return base | changes | nested


class Container(Process):
    def __init__(self, pod, spec):
        self.ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
        self.probes = Http(f"http://{pod.ip}:{self.ports[spec['name'] + '-probes']}")
        mounts = {mount["mountPath"]: str(pod.root / mount["name"]) for mount in spec["volumeMounts"]}
        self._readiness = spec.get("readinessProbe")

        def relocated(argument):
            flag, equals, value = argument.partition("=")
            if inside := next((path for path in mounts if value.startswith(path)), None):
                value = mounts[inside] + value.removeprefix(inside)
            return flag + equals + (pod.ip + value if flag.endswith("listen") else value)

        environment = os.environ | {
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": str(pod.api_port),
            "TMPDIR": mounts["/tmp"],
        }
        account = [pod.root / "account" / "token", pod.control_plane.ca_file]
        command = [sys.executable, "-c", IN_POD, *account, *map(relocated, spec["args"])]
        super().__init__(command, pod.root / f"{spec['name']}.log", environment)

    def is_ready(self):
        path = self._readiness["httpGet"]["path"] if self._readiness else "/healthz"
        return self.probes.get(path).status == 200

    metric = Podrank.metric


class Pod:
    def __init__(self, control_plane, template, ip, api_port, only):
        self.control_plane, self.ip, self.api_port = control_plane, ip, api_port
        self.labels, self.spec = template["metadata"]["labels"], template["spec"]
        self.root = control_plane.directory / f"pod-{ip}"
        self.in_service = False
        self.mount_volumes()
        self.mount_token(control_plane.service_account_token(OWN_NAMESPACE, self.spec["serviceAccountName"]))
        self.containers = {}
        for container in self.spec["containers"]:
            if only in (None, container["name"]):
                self.start(container["name"])

    def __getitem__(self, name):
        return self.containers[name]

    def start(self, name):
        [spec] = [container for container in self.spec["containers"] if container["name"] == name]
        self.containers[name] = Container(self, spec)

    def wait_until_ready(self):
        for container in self.containers.values():
            container.wait_until(container.is_ready)
        self.in_service = True
        return self

    def mount_token(self, token):
        _project(self.root / "account", {"token": token.encode()})

    def mount_volumes(self):
        kube = self.control_plane.kube
        for volume in self.spec["volumes"]:
            files = {}
            if source := volume.get("configMap"):
                data = kube.get(objects.ref("ConfigMap", source["name"], OWN_NAMESPACE))["data"]
                files = {name: text.encode() for name, text in data.items()}
            if source := volume.get("secret"):
                files = decoded(kube.get(objects.ref("Secret", source["secretName"], OWN_NAMESPACE)))
            _project(self.root / volume["name"], files)

    def served_certificate(self, container="webhook"):
        pem = ssl.get_server_certificate((self.ip, self[container].ports[container]))
        return parse_certificates(pem.encode(), "the handshake")[0]

    def terminate(self):
        """Returns the exit statuses."""
        for container in self.containers.values():
            container.popen.terminate()
        time.sleep(ENDPOINT_LAG)
        self.in_service = False
        grace = self.spec["terminationGracePeriodSeconds"]
        return [container.popen.wait(grace) for container in self.containers.values()]

    def kill(self):
        self.in_service = False
        for container in self.containers.values():
            container.kill()

    def log(self):
        return "".join(container.log() for container in self.containers.values())


class Installation(ExitStack):
    def __init__(self, control_plane, values=None):
        super().__init__()
        self.control_plane, self.kube = control_plane, control_plane.kube
        self.pods = []
        # Ports that need no root, and that nothing on this machine holds on every interface.
        ports = {part: {"port": free_port(), "probePort": free_port()} for part in ("webhook", "decide")}
        local = {"servicePort": free_port(), "shutdownDelaySeconds": SHUTDOWN_DELAY, **ports}
        local["decide"]["separate"] = False
        self.values = merged(local, values or {})
        self.kube.apply(yaml.safe_load(PREAMBLE))
        self.apply()
        for service in self.kube.list("Service", OWN_NAMESPACE):
            self.enter_context(self._proxy(service["spec"]))
        self.callback(lambda: [print(pod.root, pod.log(), sep="\n") for pod in self.pods])

    def apply(self, **changes):
        """Server-side, with no force: a field that podrank had taken over would be a conflict."""
        self.values = merged(self.values, changes)
        for manifest in render(self.values):
            if not manifest["apiVersion"].startswith("cert-manager.io/"):
                self.kube.apply(manifest, manager="helm")

    def start_pod(self, deployment="podrank", *, only=None, api_port=None):
        template = self.kube.get(objects.ref("Deployment", deployment, OWN_NAMESPACE))["spec"]["template"]
        port = self.control_plane.port
        ip = f"127.{128 + (port >> 8)}.{port & 255}.{len(self.pods) + 1}"
        pod = Pod(self.control_plane, template, ip, api_port or port, only)
        self.pods.append(pod)
        self.callback(pod.kill)
        return pod

    @property
    def running(self):
        return [pod for pod in self.pods if pod.in_service]

    def secret(self):
        return decoded(self.kube.get(SECRET))

    def change_secret(self, changes):
        self.kube.patch(SECRET, {"data": encoded(changes)})

    def bundles(self):
        webhooks = self.kube.get(CONFIGURATION)["webhooks"]
        return {base64.b64decode(webhook["clientConfig"].get("caBundle", "")) for webhook in webhooks}

    def wait_until_ranking(self, namespace):
        def ranked():
            stored = self.kube.create(objects.pod("canary", namespace), dry_run=True)
            return stored["spec"].get("priorityClassName", "").startswith("podrank.")

        wait_for(ranked, "a ranked pod", ignore=(ApiError,))

    def scheduler_credentials(self):
        directory = self.control_plane.directory / "scheduler-client"
        keyring = read_keyring(self.secret())
        pair = keyring.issue_client("kube-scheduler", at=datetime.now(UTC))
        write_directory(directory, pair, certificates_pem(keyring.trusted))
        return directory

    def sidecar(self, credentials=None, headers=None):
        """A client of the sidecar's Service, which checks the certificate for the Service's DNS name."""
        tls = _ByServiceName(ssl.PROTOCOL_TLS_CLIENT)
        if credentials:
            tls.load_verify_locations(credentials / "ca.crt")
            tls.load_cert_chain(credentials / "tls.crt", credentials / "tls.key")
        else:
            tls.load_verify_locations(cadata=b"".join(self.bundles()).decode())
        service = self.kube.get(objects.ref("Service", "podrank-decide", OWN_NAMESPACE))["spec"]
        return Http(f"https://{service['clusterIP']}:{service['ports'][0]['port']}", tls, headers)

    def _proxy(self, service):
        port = service["ports"][0]

        def endpoints():
            selected = (pod for pod in self.running if service["selector"].items() <= pod.labels.items())
            containers = ((pod, each) for pod in selected for each in list(pod.containers.values()))
            name = port["targetPort"]
            return [(pod.ip, each.ports[name]) for pod, each in containers if name in each.ports]

        return ServiceProxy((service["clusterIP"], port["port"]), endpoints)


def encoded(files):
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def decoded(secret):
    return {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}


def verdict(sidecar, preemptor, victim):
    """The reason, or the HTTP status if there is none."""

    def reference(pod):
        return {"kind": "Pod", "namespace": pod["metadata"]["namespace"], "name": pod["metadata"]["name"]}

    with suppress(OSError, HTTPException):
        body = {"preemptor": reference(preemptor), "victims": [reference(victim)]}
        reply = sidecar.post("/v1/preemptible", body)
        return reply.json()["verdicts"][0]["reason"] if reply.status == 200 else reply.status
    return None


class _ByServiceName(ssl.SSLContext):
    def wrap_socket(self, sock, **options):
        return super().wrap_socket(
            sock, **options | {"server_hostname": f"podrank-decide.{OWN_NAMESPACE}.svc"}
        )


_versions = itertools.count()


def _project(directory, files):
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
