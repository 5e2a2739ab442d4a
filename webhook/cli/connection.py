"""Finds the user's cluster as kubectl does."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from webhook.cli.terminal import fail, warn
from webhook.cluster.api import Api, connect
from webhook.cluster.errors import ClusterError
from webhook.files.yaml_reader import read_yaml
from webhook.model.errors import Unreadable
from webhook.model.text import as_utf8

T = TypeVar("T")

Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, else ~/.kube/config."),
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")
]
AsUser = Annotated[str | None, typer.Option("--as", metavar="USER", help="The user to impersonate.")]
AsGroups = Annotated[
    list[str] | None, typer.Option("--as-group", metavar="GROUP", help="A group to impersonate. Repeatable.")
]


@dataclass(frozen=True)
class Connection:
    """How to reach a cluster, and as whom."""

    kubeconfig: Path | None
    """May be a list, as in KUBECONFIG. None inside a pod that has no kubeconfig."""
    context: str | None = None
    namespace: str = "default"
    as_user: str | None = None
    as_groups: Sequence[str] = ()

    def run(self, work: Callable[[Api], Awaitable[T]]) -> T:
        """A call that fails ends the command with its message."""

        async def connected() -> T:
            async with connect(
                self.kubeconfig, self.context, as_user=self.as_user, as_groups=self.as_groups
            ) as api:
                return await work(api)

        try:
            return asyncio.run(connected())
        except ClusterError as error:
            fail(str(error))


def find_connection(
    kubeconfig: Path | None,
    context: str | None,
    as_user: str | None = None,
    as_groups: Sequence[str] | None = None,
) -> Connection:
    """The context is chosen here: of several files, kubectl heeds the first and the client the last."""
    listed = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    paths = [Path(each).expanduser() for each in listed.split(os.pathsep) if each]
    paths = [path for path in paths if path.exists() and path.stat().st_size]
    if not paths:
        if not (kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
            return Connection(None, as_user=as_user, as_groups=as_groups or ())
        fail(f"there is no kubeconfig at {listed}; give --kubeconfig, or set KUBECONFIG")
    read = [_contexts_in(path) for path in paths]
    context = context or next((current for current, _ in read if current), None)
    namespaces = {name: namespace for _, known in reversed(read) for name, namespace in known.items()}
    if context is None or context not in namespaces:
        problem = f"no context {context}" if context else "no current context"
        fail(f"{listed} has {problem}; choose one with --context: {', '.join(sorted(namespaces)) or 'none'}")
    files = Path(os.pathsep.join(map(str, paths)))
    return Connection(files, context, namespaces[context], as_user, as_groups or ())


def _contexts_in(path: Path) -> tuple[str, dict[str, str]]:
    """The current context, and each context's namespace."""
    try:
        config = next(read_yaml(as_utf8(path.read_bytes()), warn=warn), None) or {}
        return str(config.get("current-context") or ""), {
            str(each["name"]): str(each["context"].get("namespace") or "default")
            for each in config.get("contexts") or ()
        }
    except OSError as error:
        fail(f"{path}: {error.strerror}")
    except Unreadable as error:
        fail(f"{path}: {error}")
    except (AttributeError, LookupError, TypeError):
        fail(f"{path} is not a kubeconfig")
