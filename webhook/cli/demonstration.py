"""Starts both servers on the example cluster, and calls them as the API server and a scheduler would."""

import http.client
import os
import shlex
import shutil
import ssl
import subprocess
import sys
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import jsonpatch
import msgspec

from webhook.cli.mutate.api_server import filled_in
from webhook.cli.preview import words
from webhook.cli.terminal import Cell, fail, heading, say, table, write
from webhook.cli.wording import plan_lines
from webhook.files.documents import read_file
from webhook.files.snapshot import load_snapshot
from webhook.model import names
from webhook.model.meta import Ref
from webhook.model.pod_json import PodJson
from webhook.policy.catalog import Catalog, PrioritySpec
from webhook.policy.schema import Policy
from webhook.preview.report import Rank
from webhook.server.decide.wire import PlanReply, VerdictsReply

EXAMPLES = Path(__file__).parents[1] / "examples"
PATIENCE_SECONDS = 60
"""A server starts in under a second, but the machine may be very busy."""

RESERVATION, JOB, POD = (
    Ref("Reservation", "", "launch-day"),
    Ref("PodGroup", "ml", "retrain"),
    Ref("Pod", "shop", "checkout-1"),
)
QUESTIONS = {
    RESERVATION: [Ref("Reservation", "", name) for name in ("spare", "unmarked", "no-priority")],
    JOB: [Ref("Pod", "ml", name) for name in ("sweep-0", "sweep-1", "sweep-2", "tune-0")],
    POD: [Ref("Pod", "shop", "cache-0"), Ref("Pod", "legacy", "billing-0"), Ref("Pod", "shop", "reports-0")],
}


class _Server:
    """One of the two servers, as a child process."""

    def __init__(self, process: "subprocess.Popen[bytes]", folder: Path) -> None:
        self._process, self._folder = process, folder
        self._port = 0

    def wait(self) -> None:
        """The system chose its port, so its log has to say which."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            lines = (self._folder / "log").read_text().split("\n")[:-1]
            events = {each["event"]: each for each in map(_event, lines)}
            if "listening" in events and "ready" in events:
                self._port = int(events["listening"]["address"].rpartition(":")[2])
                return
            if self._process.poll() is not None or time.monotonic() > deadline:
                fail(f"podrank {self._folder.name} did not start: {' '.join(lines[-3:])}")
            time.sleep(0.02)

    def post(self, path: str, body: object) -> bytes:
        trust = ssl.create_default_context(cafile=self._folder / "certs" / "ca.crt")
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self._port, context=trust, timeout=PATIENCE_SECONDS
        )
        with closing(connection):
            connection.request("POST", path, msgspec.json.encode(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            reply = response.read()
        if response.status != 200:
            fail(f"POST {path}: {response.status} {reply.decode()}")
        return reply


def _event(line: str) -> Any:
    return msgspec.json.decode(line) if line.startswith("{") else {"event": line}


@contextmanager
def _started(command: str, scratch: Path) -> Iterator[_Server]:
    folder = scratch / command
    (folder / "certs").mkdir(parents=True)
    flags = {
        "snapshot": EXAMPLES / "cluster.yaml",
        "policy": EXAMPLES / "policy.yaml",
        "cert-dir": folder / "certs",
        "listen": "127.0.0.1:0",
        "probe-listen": "127.0.0.1:0",
    }
    # -P: a folder called webhook in the user's current one must not stand in for podrank.
    arguments = [sys.executable, "-P", "-m", "webhook", command, *(f"--{k}={v}" for k, v in flags.items())]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PODRANK_")}
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(arguments, stderr=log, env=environment) as process,
    ):
        try:
            yield _Server(process, folder)
        finally:
            process.kill()


def demonstrate(scratch: Path) -> None:
    with _started("serve", scratch) as webhook, _started("decide", scratch) as sidecar:
        webhook.wait()
        heading("The webhook: pods sent to `podrank serve` over TLS", first=True)
        table(("POD", "BEFORE", "AFTER", "CLASS", "WHY"), _admissions(webhook), wrap_in_a_pipe=True)
        sidecar.wait()
        heading("The sidecar: whom `podrank decide` lets each preemptor evict")
        table(("PREEMPTOR", "VICTIM", "VERDICT", "WHY"), _verdicts(sidecar), wrap_in_a_pipe=True)
        for preemptor in QUESTIONS:
            heading(f"A plan for {preemptor}")
            reply = sidecar.post("/v1/plan", {"preemptor": preemptor})
            for line in plan_lines(msgspec.json.decode(reply, type=PlanReply)):
                say(line)
    in_checkout = Path("examples/cluster.yaml").resolve().parent == EXAMPLES.resolve()
    folder = "examples" if in_checkout else EXAMPLES
    heading("Next")
    inputs = ["--snapshot", f"{folder}/cluster.yaml", "--policy", f"{folder}/policy.yaml"]
    program = (
        "podrank" if shutil.which("podrank") else os.path.relpath(Path(sys.executable).with_name("podrank"))
    )
    write(shlex.join([program, "preview", *inputs, "--opt-in", "analytics"]))


def _admissions(webhook: _Server) -> Iterator[tuple[str | Cell, ...]]:
    catalog = Catalog(Policy(), load_snapshot(EXAMPLES / "cluster.yaml").priority_classes)
    for document in read_file(EXAMPLES / "pods.yaml"):
        pod = document.tree()
        fields = filled_in(msgspec.json.decode(document.body, type=PodJson), catalog)
        assert isinstance(fields, PrioritySpec)
        pod["spec"] |= {"priority": fields.priority, "preemptionPolicy": fields.preemption_policy}
        namespace = pod["metadata"]["namespace"]
        request = {"uid": "demo", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": namespace}
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": request | {"object": pod},
        }
        response = msgspec.json.decode(webhook.post("/mutate", review))["response"]
        start = (f"{namespace}/{pod['metadata']['name']}", _rank(pod))
        if not response["allowed"]:
            yield *start, Cell("refused", "red"), "-", response["status"]["message"]
        elif "patch" not in response:
            yield *start, _rank(pod), fields.class_name or "<none>", "left alone"
        else:
            stored = jsonpatch.apply_patch(pod, b64decode(response["patch"]).decode())
            reason = stored["metadata"]["annotations"][names.REASON].rpartition("; came with")[0]
            yield *start, Cell(_rank(stored), "green"), stored["spec"]["priorityClassName"], reason


def _rank(pod: Any) -> str:
    return words.rank(Rank("", pod["spec"]["priority"], pod["spec"]["preemptionPolicy"]))


def _verdicts(sidecar: _Server) -> Iterator[tuple[str | Cell, ...]]:
    for preemptor, victims in QUESTIONS.items():
        reply = sidecar.post("/v1/preemptible", {"preemptor": preemptor, "victims": victims})
        for number, verdict in enumerate(msgspec.json.decode(reply, type=VerdictsReply).verdicts):
            answer = f"{'yes' if verdict.preemptible else 'no'}: {verdict.reason}"
            colour = Cell(answer, "yellow" if verdict.preemptible else "green")
            yield "" if number else str(preemptor), str(verdict.victim), colour, verdict.message
