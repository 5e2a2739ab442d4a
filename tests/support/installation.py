"""An installation of the chart, with what tests need to reach its Secret and its sidecar."""

import base64
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPException

from certs.directory import write_directory
from certs.issuing import certificates_pem
from certs.layout import read_keyring
from sandbox import installation, objects
from sandbox.containers import decoded
from sandbox.http import Http
from sandbox.podrank import OWN_NAMESPACE

SECRET = objects.ref("Secret", "podrank-certs", OWN_NAMESPACE)
CONFIGURATION = objects.ref(
    "MutatingWebhookConfiguration", "podrank", api_version="admissionregistration.k8s.io/v1"
)


class Installation(installation.Installation):
    """Both servers share a pod unless `values` say otherwise, so one `start_pod` starts both."""

    def __init__(self, control_plane, values=None):
        super().__init__(control_plane, installation.merged({"decide": {"separate": False}}, values or {}))
        self.callback(lambda: [print(pod.root, pod.log(), sep="\n") for pod in self.pods])

    def secret(self):
        return decoded(self.kube.get(SECRET))

    def change_secret(self, changes):
        self.kube.patch(SECRET, {"data": encoded(changes)})

    def bundles(self):
        webhooks = self.kube.get(CONFIGURATION)["webhooks"]
        return {base64.b64decode(webhook["clientConfig"].get("caBundle", "")) for webhook in webhooks}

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


def encoded(files):
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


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
