"""Finds podrank's two servers in a cluster, and reads how they were started."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from webhook.cli.options import OWN_NAMESPACE

if TYPE_CHECKING:
    from webhook.cluster.api import Api

OURS = {"labelSelector": "app.kubernetes.io/name=podrank"}

Json = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    """One of the two servers, and the Deployment that runs it."""

    deployment: Json
    container: Json

    @property
    def pod_spec(self) -> Json:
        return dict(self.deployment["spec"]["template"]["spec"])

    def flags(self, name: str) -> list[str]:
        """The values of a flag such as `--preempt-for`, or else those of its environment variable."""
        words = [word for argument in self.container.get("args", ()) for word in argument.split("=", 1)]
        variable = "PODRANK_" + name.removeprefix("--").upper().replace("-", "_")
        environment = {each["name"]: each.get("value", "") for each in self.container.get("env", ())}
        given = [value for flag, value in pairwise(words) if flag == name]
        return given or environment.get(variable, "").split()

    def flag(self, name: str) -> str | None:
        return next(reversed(self.flags(name)), None)


async def list_deployments(api: Api, namespace: str) -> list[Json]:
    path = f"/apis/apps/v1/namespaces/{quote(namespace, safe='')}/deployments"
    return list(msgspec.json.decode(await api.call("GET", path, query=OURS))["items"] or ())


def find_workload(deployments: Iterable[Json], command: str) -> Workload | None:
    """`command` is `serve` or `decide`."""
    for deployment in deployments:
        for container in deployment["spec"]["template"]["spec"]["containers"]:
            if container.get("args", [])[:1] == [command]:
                return Workload(deployment, container)
    return None


def schedulers_of(workload: Workload | None) -> frozenset[str]:
    return frozenset(workload.flags("--preempt-for") if workload else ())


async def preempt_for(api: Api, namespace: str = OWN_NAMESPACE) -> frozenset[str]:
    """The schedulers that the podrank in `namespace` preempts for; none if it is not installed.

    It takes both servers. The `view` role in that namespace is enough to ask; without it this raises a 403.
    """
    deployments = await list_deployments(api, namespace)
    webhook, sidecar = (find_workload(deployments, command) for command in ("serve", "decide"))
    return schedulers_of(webhook) & schedulers_of(sidecar)
