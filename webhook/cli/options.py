"""Flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Form(StrEnum):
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
OWN_NAMESPACE = "podrank-system"
POLICY_CONFIG_MAP = "podrank-policy"
