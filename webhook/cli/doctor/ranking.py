"""How the policy sits with the cluster's classes and quotas."""

from collections import defaultdict
from collections.abc import AsyncIterator

from webhook.cli.doctor.findings import Finding, failure, listed, ok, warning
from webhook.cli.doctor.installation import Installation
from webhook.cli.options import POLICY_CONFIG_MAP
from webhook.model import names
from webhook.model.priority_request import PriorityRequest
from webhook.policy.catalog import BaseClass, Catalog, fields_of
from webhook.policy.managed import base_in
from webhook.policy.preemption_policy import choose_policy
from webhook.policy.rank import Rank, rank
from webhook.preview.conflicts import overtaken, quota_advice

UNNAMED = (PriorityRequest(), PriorityRequest(best_effort=True))
"""The two kinds of pod that ask for nothing."""


async def check_policy(podrank: Installation) -> AsyncIterator[Finding]:
    policy = podrank.ranker.policy
    if podrank.policy_error:
        yield failure(
            f"ConfigMap {podrank.namespace}/{POLICY_CONFIG_MAP}: {podrank.policy_error}",
            "Mend it now: running pods keep the last good policy, but no new podrank pod can start.",
        )
        return
    for rule in policy.rules:
        if rule.default_class and not podrank.ranker.catalog.base(rule.default_class):
            yield failure(
                f"The defaultClass of {rule.title} is {rule.default_class}, which does not exist.",
                "Create that PriorityClass, or name a tier.",
            )
    if placeholders := _classes_out_of_reach(podrank):
        yield warning(
            f"Under the default Never, pods cannot displace those of {listed(placeholders)}, whose priority "
            f"is negative, because podrank does not preempt for {names.DEFAULT_SCHEDULER}.",
            "Add it to decide.preemptFor, or set preemptionPolicy.default: Keep.",
        )
    if policy.audits:
        yield warning("The policy is in Audit mode: nothing is enforced.", "When ready, set mode: Enforce.")
    else:
        yield ok(f"The policy is enforced. Namespaces opted in: {len(podrank.opted_in)}.")


def _classes_out_of_reach(podrank: Installation) -> list[str]:
    catalog = podrank.ranker.catalog
    rules = (governing.rule for governing in podrank.opted_in.values())
    guessed = any(choose_policy(PriorityRequest(), rule, catalog, catalog.unnamed).guessed for rule in rules)
    if not guessed or names.DEFAULT_SCHEDULER in catalog.preempt_for:
        return []
    return sorted(name for name, each in catalog.classes.items() if each.value < 0 and base_in(name) is None)


async def check_classes(podrank: Installation) -> AsyncIterator[Finding]:
    catalog = podrank.ranker.catalog
    wanted = {variant.fields.class_name: variant.fields for variant in catalog.variants()}
    missing = sorted(wanted.keys() - catalog.classes.keys())
    wrong = sorted(
        name for name in wanted.keys() - missing if fields_of(catalog.classes[name]) != wanted[name]
    )
    if missing:
        yield failure(
            f"Managed classes are missing: {listed(missing)}.",
            f"A running replica creates them at once. See why none has: {podrank.read_logs}",
        )
    if wrong:
        yield failure(
            f"These classes do not hold what their names say: {listed(wrong)}.",
            "Delete them; podrank then creates the right ones.",
        )
    if not missing and not wrong:
        yield ok(f"All {len(wanted)} managed classes exist.")


async def check_quotas(podrank: Installation) -> AsyncIterator[Finding]:
    ranker, blocked = podrank.ranker, False
    for namespace, terms in podrank.opted_in.items():
        for quota in terms.quotas:
            # Only what a pod is likely to ask for: nothing, or a class that the quota itself names.
            mentioned = {name for term in quota.class_terms for name in term.values or ()}
            asks = [*UNNAMED, *(_ask_for(name, ranker.catalog) for name in sorted(mentioned))]
            advice = [told for ask in asks for told in quota_advice(quota, ask, terms.rule, ranker.catalog)]
            if advice:
                blocked = True
                yield failure(
                    f"ResourceQuota {namespace}/{quota.name} stops podrank from ranking some pods.",
                    " ".join(f"{told}." for told in dict.fromkeys(advice)),
                )
    if not blocked:
        yield ok("No ResourceQuota blocks a change of class.")


async def check_overtaken(podrank: Installation) -> AsyncIterator[Finding]:
    """A class that was made to outrank ordinary pods may now be below them."""
    catalog = podrank.ranker.catalog
    lifted: defaultdict[BaseClass, list[str]] = defaultdict(list)
    for namespace, terms in podrank.opted_in.items():
        ranks = (rank(ask, terms.rule, catalog) for ask in UNNAMED)
        if tiers := [
            each.base for each in ranks if isinstance(each, Rank) and each.base.name in catalog.tiers
        ]:
            lifted[max(tiers, key=lambda base: base.value)].append(namespace)
    found = False
    for tier, namespaces in lifted.items():
        if passed := overtaken(catalog, catalog.unnamed.value, tier.value):
            found = True
            classes = listed(f"{each.name} ({each.value})" for each in passed)
            yield warning(
                f"Pods with no class in {listed(namespaces)} get up to {tier.name} ({tier.value}), "
                f"so these classes no longer outrank them: {classes}.",
                "If they should, lower priority.tiers, or give those namespaces a rule with a defaultClass.",
            )
    if not found:
        yield ok("No tier overtakes one of your classes.")


def _ask_for(name: str, catalog: Catalog) -> PriorityRequest:
    if base_in(name) and name.endswith(".preempt"):
        return PriorityRequest(class_name=name, policy_label=names.PREEMPT)
    return PriorityRequest(class_name=name) if name in catalog.classes else PriorityRequest(tier_label=name)
