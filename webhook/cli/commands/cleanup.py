"""`podrank cleanup`: takes back the nominations and taints that no sidecar is left to clear."""

import msgspec
import typer

from webhook.cli.connection import AsGroups, AsUser, Context, Kubeconfig, find_connection
from webhook.cli.doctor.installation import discover
from webhook.cli.installation import schedulers_of
from webhook.cli.options import OWN_NAMESPACE, OwnNamespace
from webhook.cli.terminal import say, warn
from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.cluster.paths import object_path
from webhook.model.kinds import NODES, PODS
from webhook.model.node import HELD_TAINT
from webhook.model.pod import PLAN_CONDITION

app = typer.Typer()


@app.command()
def cleanup(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
) -> None:
    """Clear the nominations and node taints of preemptions that podrank will not finish.

    Run it after uninstalling, or after turning off decide.preemptFor or reservations.action: Evict.
    What an installed sidecar still looks after is left alone.
    """

    async def run(api: Api) -> None:
        podrank = await discover(api, own_namespace)
        sidecar = podrank.workload("decide")
        if sidecar and sidecar.deployment["spec"]["replicas"] == 0:
            sidecar = None
        if schedulers_of(sidecar):
            warn("the installed sidecar preempts for pods, so their nominations are left to it")
        else:
            say(f"Nominations cleared: {await _clear_nominations(api)}.")
        if sidecar and podrank.ranker.policy.reservations.action == "Evict":
            warn("the installed sidecar preempts Reservations, so its taints are left to it")
        else:
            say(f"Taints removed: {await _remove_taints(api)}.")

    find_connection(kubeconfig, context, as_user, as_groups).run(run)


async def _clear_nominations(api: Api) -> int:
    cleared = 0
    waiting = {"fieldSelector": "spec.nodeName=,status.nominatedNodeName!="}
    for pod in msgspec.json.decode(await api.call("GET", PODS.path, query=waiting))["items"]:
        if (PLAN_CONDITION, "True") in (
            (each["type"], each["status"]) for each in pod["status"].get("conditions", ())
        ):
            metadata = pod["metadata"]
            status = {"nominatedNodeName": None, "conditions": [{"type": PLAN_CONDITION, "$patch": "delete"}]}
            path = object_path(PODS, metadata["namespace"], metadata["name"], "status")
            try:
                await api.strategic_patch(path, {"status": status})
            except ClusterError as error:
                if error.status != 404:
                    raise
            cleared += 1
    return cleared


async def _remove_taints(api: Api) -> int:
    removed = 0
    for node in msgspec.json.decode(await api.call("GET", NODES.path))["items"]:
        taints = node["spec"].get("taints", [])
        if (kept := [taint for taint in taints if taint["key"] != HELD_TAINT]) != taints:
            patch = [
                {"op": "test", "path": "/spec/taints", "value": taints},
                {"op": "replace", "path": "/spec/taints", "value": kept},
            ]
            await api.json_patch(object_path(NODES, name=node["metadata"]["name"]), patch)
            removed += 1
    return removed
