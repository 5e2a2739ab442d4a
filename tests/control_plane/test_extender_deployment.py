"""The shipped second scheduler: its own arguments, mounts and configuration, under its own ServiceAccount."""

import shutil
import ssl

import yaml

from sandbox import objects
from sandbox.extender import MANIFESTS, SERVICE_NAME, scheduler_configuration
from sandbox.http import Http
from sandbox.podrank import OWN_NAMESPACE
from sandbox.process import LOOPBACK, Process, free_port
from sandbox.registration import shipped
from sandbox.waiting import wait_for
from tests.support.clusters import PROTECTED
from tests.support.scheduling import Stage, install_classes

NAME = "podrank-scheduler"


def start_container(stage, pod, program):
    """Only paths, addresses and the way to the API server differ from a real pod's."""
    [container], plane = pod["containers"], stage.control_plane
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}

    def relocated(text):
        for name, path in mounts.items():
            text = text.replace(path, str(stage.directory / "mounts" / name))
        return text.replace(f"https://{SERVICE_NAME}", stage.sidecar.url)

    token = plane.service_account_token(OWN_NAMESPACE, pod["serviceAccountName"])
    kubeconfig = plane.write_kubeconfig(NAME, token=token)
    for volume in pod["volumes"]:
        folder = stage.directory / "mounts" / volume["name"]
        if "secret" in volume:
            assert volume["secret"]["secretName"] == "podrank-scheduler-client"
            shutil.copytree(stage.credentials.client, folder)
            continue
        folder.mkdir(parents=True)
        files = stage.kube.get(objects.ref("ConfigMap", volume["configMap"]["name"], OWN_NAMESPACE))["data"]
        for name, text in files.items():
            (folder / name).write_text(f"{relocated(text)}clientConnection: {{kubeconfig: {kubeconfig}}}\n")

    port = free_port()
    outside_a_pod = [
        *(f"--{purpose}-kubeconfig={kubeconfig}" for purpose in ("authentication", "authorization")),
        f"--bind-address={LOOPBACK}",
        f"--secure-port={port}",
        f"--tls-cert-file={plane.ca_file}",
        f"--tls-private-key-file={plane.ca_file.with_suffix('.key')}",
    ]
    command = [program(container["command"][0]), *map(relocated, container["command"][1:]), *outside_a_pod]
    scheduler = stage.enter_context(Process(command, stage.directory / "second-scheduler.log"))
    probes = Http(f"https://{LOOPBACK}:{port}", ssl.create_default_context(cafile=plane.ca_file))
    stage.callback(probes.close)
    for probe in ("livenessProbe", "readinessProbe"):
        scheduler.wait_until(
            lambda probe=probe: probes.get(container[probe]["httpGet"]["path"]).status == 200
        )
    return scheduler


def documents():
    return list(yaml.safe_load_all((MANIFESTS / "second-scheduler.yaml").read_bytes()))


def test_it_leads_schedules_and_preempts_with_the_rights_it_is_given(
    control_plane, kube, new_namespace, tool, tmp_path
):
    for manifest in shipped("Namespace") + documents():
        assert kube.apply(manifest).warnings == []
    pod = kube.get(objects.ref("Deployment", NAME, OWN_NAMESPACE))["spec"]["template"]["spec"]
    kube.create(objects.ref("Pod", "restricted", OWN_NAMESPACE) | {"spec": pod}, dry_run=True)
    install_classes(kube)
    namespace = new_namespace()
    with Stage(control_plane, tmp_path) as stage:
        kube.create(objects.node("shared", cpu=2))
        guarded = stage.occupy("guarded", namespace, "shared", labels=PROTECTED)
        plain = stage.occupy("plain", namespace, "shared", priority_class="middle")
        not_ours = stage.preemptor("not-ours", namespace, priority_class="top")
        stage.start_sidecar()
        scheduler = start_container(stage, pod, tool)

        assert stage.wait_until_bound(stage.preemptor("ours", namespace, schedulerName=NAME)) == "shared"
        assert stage.evicted(guarded, plain) == {"plain"}
        assert "nodeName" not in kube.get(not_ours)["spec"]
        wait_for(lambda: kube.list("Event", namespace, fields="reason=Scheduled"), "the scheduler's Event")

        def renewed_at():
            return kube.get(objects.ref("Lease", NAME, OWN_NAMESPACE))["spec"]["renewTime"]

        before = renewed_at()
        wait_for(lambda: renewed_at() != before, "the Lease to be renewed")
        assert "forbidden" not in scheduler.log().lower()


def test_both_configurations_describe_the_same_extender(tmp_path):
    [files] = [document["data"] for document in documents() if document["kind"] == "ConfigMap"]
    [extender] = yaml.safe_load(files["config.yaml"])["extenders"]
    folder = tmp_path.joinpath(extender["tlsConfig"]["caFile"]).parent
    assert [extender] == scheduler_configuration(f"https://{SERVICE_NAME}", folder)["extenders"]
    assert (extender["httpTimeout"], extender["ignorable"], extender["nodeCacheCapable"]) == (
        "1s",
        False,
        True,
    )
