"""Every right that podrank's servers need. The chart grants these, and `doctor` checks them.

After a change here or to the watched kinds, `make manifests` rewrites manifests/chart/files/rights.yaml.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any, Literal

import msgspec

from webhook.controller.leader import LEASE_NAME
from webhook.model.kinds import ADMISSION_KINDS, ALL_KINDS, Kind

Server = Literal["serve", "decide"]


class Feature(StrEnum):
    """A choice made at installation that calls for more rights."""

    OWN_CERTIFICATES = "ownCertificates"
    PREEMPT_FOR = "preemptFor"
    EXTENDER = "extender"
    """A kube-scheduler may call."""
    LABEL_RESERVATIONS = "reservationsLabel"
    EVICT_RESERVATIONS = "reservationsEvict"
    EVICTED_RESERVATIONS = "reservationsEvictBefore"
    """The policy that this upgrade replaces had Evict, so a node may still be held."""


class Rule(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """An RBAC rule, who gets it and when."""

    server: Server
    why: str
    api_group: str
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    resource_name: str = ""
    own_namespace_only: bool = False
    when: tuple[Feature, ...] = ()
    """Any one of these; always, if empty."""
    optional: bool = False
    """podrank runs without it, and plans for fewer pods."""


def _watching(server: Server, why: str, kinds: Iterable[Kind[Any]]) -> Iterator[Rule]:
    grouped: dict[tuple[str, bool], list[str]] = {}
    for kind in kinds:
        plural, _, group = kind.resource.partition(".")
        grouped.setdefault((group, kind.optional), []).append(plural)
    for (group, optional), plurals in grouped.items():
        yield Rule(server, why, group, tuple(plurals), ("list", "watch"), optional=optional)


def _rule(server: Server, verbs: str, resource: str, why: str, **limits: Any) -> Rule:
    """`resource` is spelled as for `kubectl auth can-i`."""
    plural, _, group = resource.partition(".")
    return Rule(server, why, group, (plural,), tuple(verbs.split()), **limits)


_OWN: dict[str, Any] = {"own_namespace_only": True}
_CERTIFICATES: dict[str, Any] = {"when": (Feature.OWN_CERTIFICATES,)}
_SECRET = {"resource_name": "podrank-certs", **_OWN, **_CERTIFICATES}
_EVICTING = (Feature.PREEMPT_FOR, Feature.EVICT_RESERVATIONS)
_LEASES, _RESERVATIONS = "leases.coordination.k8s.io", "reservations.scheduling.koordinator.sh"
_ANY_NAME = "RBAC cannot limit create to one name"

RULES = (
    *_watching("serve", "rank pods", ADMISSION_KINDS),
    _rule("serve", "get", "namespaces", "rank a pod whose namespace is brand new"),
    _rule("serve", "get create", "priorityclasses.scheduling.k8s.io", "make the managed classes"),
    _rule("serve", "patch", "priorityclasses.scheduling.k8s.io", "copy a class's annotations to them"),
    _rule("serve", "get", "podgroups.scheduling.k8s.io", "give a pod the rank of its PodGroup"),
    _rule(
        "serve",
        "get patch",
        "mutatingwebhookconfigurations.admissionregistration.k8s.io",
        "keep caBundle",
        resource_name="podrank",
        **_CERTIFICATES,
    ),
    _rule("serve", "get patch", "secrets", "renew the certificates", **_SECRET),
    _rule("serve", "create", "secrets", f"make that Secret; {_ANY_NAME}", **_OWN, **_CERTIFICATES),
    *_watching("decide", "plan preemptions", ALL_KINDS),
    _rule("decide", "create patch", "events", "tell owners what happened"),
    _rule("decide", "get", "secrets", "serve the certificate", **_SECRET),
    _rule("decide", "get patch", _LEASES, "elect a leader", resource_name=LEASE_NAME, **_OWN),
    _rule("decide", "create", _LEASES, f"make that Lease; {_ANY_NAME}", **_OWN),
    _rule("decide", "create", "pods/eviction", "evict victims", when=_EVICTING),
    _rule(
        "decide",
        "patch",
        "pods/status",
        "set and clear nominations, and mark victims",
        when=(*_EVICTING, Feature.EXTENDER),
    ),
    _rule("decide", "get delete", "pods", "confirm victims; delete where eviction cannot", when=_EVICTING),
    _rule(
        "decide",
        "patch",
        _RESERVATIONS,
        "mark Reservations",
        when=(Feature.LABEL_RESERVATIONS, Feature.EVICT_RESERVATIONS),
    ),
    _rule("decide", "delete", _RESERVATIONS, "preempt Reservations", when=(Feature.EVICT_RESERVATIONS,)),
    _rule(
        "decide",
        "get patch",
        "nodes",
        "hold a node with a taint, and release it",
        when=(Feature.EVICT_RESERVATIONS, Feature.EVICTED_RESERVATIONS),
    ),
)


def rules_for(server: Server, features: Iterable[Feature]) -> list[Rule]:
    chosen = set(features)
    return [rule for rule in RULES if rule.server == server and (not rule.when or chosen & set(rule.when))]
