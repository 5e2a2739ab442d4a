"""Flags that several commands share."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Form(StrEnum):
    """What `-o` takes."""

    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


Output = Annotated[Form, typer.Option("--output", "-o", help="How to print the result.")]
ClusterPolicy = Annotated[
    Path | None,
    typer.Option("--policy", metavar="FILE", help="Default: the one installed in the cluster, if any."),
]
Snapshot = Annotated[
    Path | None,
    typer.Option(
        "--snapshot", metavar="FILE", help="Output of `kubectl get -o json`, in place of a cluster."
    ),
]
OwnNamespace = Annotated[
    str, typer.Option("--podrank-namespace", metavar="NAME", help="Where podrank is, or will be, installed.")
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
]
PreemptFor = Annotated[
    list[str] | None,
    typer.Option(
        "--preempt-for",
        metavar="SCHEDULER",
        help="Take podrank to preempt for this scheduler; '' for none. Repeatable. "
        "Default: as installed on a live cluster, else none.",
    ),
]
OWN_NAMESPACE = "podrank-system"
POLICY_CONFIG_MAP = "podrank-policy"


def schedulers_named(flags: Sequence[str] | None) -> frozenset[str]:
    return frozenset(filter(None, flags or ()))
