"""The bodies of `/v1/preemptible` and `/v1/plan`. The OpenAPI document is made from these types."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw

from webhook.model.meta import Ref
from webhook.model.names import LONGEST_NAME
from webhook.preemption import Reason

MAX_VICTIMS = 10_000
"""Forty times the pods of a very large node."""
MAX_OBJECT_BYTES = 3 * 2**20
"""The API server's own limit."""

Name = Annotated[str, Meta(max_length=LONGEST_NAME)]
_ABSENT = Raw()
"""One for all references. It comes from a factory because a schema cannot state it as a default."""


class Party(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """Either a reference (kind, namespace, name) to an object in the cluster, or a whole object."""

    kind: Literal["Pod", "Reservation", "PodGroup"]
    api_version: Annotated[Name, Meta(description="Needed only to tell kinds of PodGroup apart.")] = ""
    namespace: Name | None = None
    name: Name = ""
    metadata: Raw = msgspec.field(default_factory=lambda: _ABSENT)
    spec: Raw = msgspec.field(default_factory=lambda: _ABSENT)
    status: Raw = msgspec.field(default_factory=lambda: _ABSENT)


class VerdictsRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The victims are judged as a set: each allowed one uses up its gang's surplus and its budgets."""

    preemptor: Party
    victims: Annotated[list[Party], Meta(max_length=MAX_VICTIMS)]


class VerdictBody(msgspec.Struct):
    victim: Ref
    preemptible: bool
    reason: Reason
    message: str


class VerdictsReply(msgspec.Struct):
    """In the order of the request."""

    verdicts: list[VerdictBody]


class PlanRequest(msgspec.Struct, forbid_unknown_fields=True):
    preemptor: Party


class PlacementBody(msgspec.Struct):
    preemptor: Ref
    node: str
    victims: Annotated[
        list[Ref],
        Meta(description="A Reservation takes its owner pods with it. A whole gang's pods are each listed."),
    ]


class PlanReply(msgspec.Struct):
    """A plan changes nothing and promises nothing."""

    feasible: bool
    message: str
    placements: list[PlacementBody]
    blocked: Annotated[dict[Reason, int], Meta(description="Would-be victims that were refused, by reason.")]
    excluded: Annotated[
        dict[str, int], Meta(description="With no plan: nodes unfit even if empty, by cause.")
    ]
    unchecked: Annotated[list[str], Meta(description="What podrank would have had to evaluate.")]
