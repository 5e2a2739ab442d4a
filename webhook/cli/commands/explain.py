"""`podrank explain`."""

import time
from typing import Annotated

import typer
from msgspec.structs import replace

from webhook.cli.connection import AsGroups, AsUser, Context, Kubeconfig
from webhook.cli.explain.enforcement import whom_guards_bind
from webhook.cli.explain.explanation import Explainer, verdict_on
from webhook.cli.explain.lookup import Lookup
from webhook.cli.explain.target import Target, parse_target
from webhook.cli.explain.text import print_subject, print_workload
from webhook.cli.explain.workload import WorkloadExplanation, explain_pods
from webhook.cli.history import preemptions_in
from webhook.cli.options import (
    OWN_NAMESPACE,
    ClusterPolicy,
    Form,
    Namespace,
    Output,
    OwnNamespace,
    PreemptFor,
    Snapshot,
)
from webhook.cli.source import Focus, open_source
from webhook.cli.terminal import emit, fail, heading, say, warn
from webhook.preemption import Cache
from webhook.preview.origins import Origins

app = typer.Typer()


@app.command()
def explain(
    kind: Annotated[
        str,
        typer.Argument(metavar="KIND[/NAME]", help="A pod, workload, reservation or podgroup."),
    ],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="As in: statefulset db.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="KIND/[NAMESPACE/]NAME", help="Say only whether this one may preempt it."),
    ] = None,
    namespace: Namespace = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Look for the name in every namespace.")
    ] = False,
    policy: ClusterPolicy = None,
    preempt_for: PreemptFor = None,
    snapshot: Snapshot = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
    output: Output = Form.TABLE,
) -> None:
    """Explain a rank, its guards, and why it waits or has gone."""
    target = parse_target(kind) if name is None else parse_target(kind, name)
    rival = parse_target(by) if by else None
    if rival and (target.is_workload or rival.is_workload):
        fail("--by compares pods, Reservations and PodGroups; name one of the workload's pods")
    origins = Origins()
    source = open_source(
        policy_file=policy,
        snapshot=snapshot,
        kubeconfig=kubeconfig,
        context=context,
        as_user=as_user,
        as_groups=as_groups,
        own_namespace=own_namespace,
        preempt_for=preempt_for,
        pods=origins.pods,
        # The Events of a Reservation, which has no namespace, are in default.
        focus=Focus("default" if target.kind == "Reservation" else target.namespace or namespace, everywhere),
    )
    lookup = Lookup(
        Cache(source.store, source.policy, own_namespace, source.preempt_for),
        None if everywhere else namespace or source.namespace,
        preemptions_in(source.events),
        source,
    )
    if rival:
        _judge(lookup, target, rival, output)
    else:
        _explain(lookup, target, Explainer(lookup.cache, source, origins.reasons, time.time()), output)


def _judge(lookup: Lookup, target: Target, rival: Target, output: Form) -> None:
    victim, preemptor = (
        lookup.subject(each, lookup.namespace(each)) or lookup.missing(each, lookup.namespace(each))
        for each in (target, rival)
    )
    verdict = verdict_on(victim, preemptor, lookup.cache, time.time())
    if not lookup.source.complete:
        warn(f"could not see {'; '.join(lookup.source.unseen)}")
    if output is not Form.TABLE:
        emit(verdict, output)
        return
    may = "may" if verdict.preemptible else "may not"
    heading(f"{preemptor.ref} {may} preempt {victim.ref}: {verdict.reason}", first=True)
    say(verdict.message)
    if not verdict.preemptible:
        say(f"The guards bind {whom_guards_bind(lookup.source)}.")


def _explain(lookup: Lookup, target: Target, explainer: Explainer, output: Form) -> None:
    namespace, unseen = lookup.namespace(target), lookup.source.unseen
    if namespace and lookup.source.store.namespaces.get(namespace) is None:
        unseen = [*unseen, f"the Namespace {namespace}, which therefore counts as not opted in"]
    preempted = [
        each for each in lookup.preemptions if each.victim.namespace == namespace and target.lost(each)
    ]
    if subject := lookup.subject(target, namespace):
        one = replace(explainer.explain(subject), preempted=preempted, not_seen=unseen)
        return print_subject(one) if output is Form.TABLE else emit(one, output)
    candidates = lookup.source.store.pods.in_namespace(namespace) if target.is_workload else ()
    pods = list(filter(target.controls, candidates))
    if not (pods or preempted):
        lookup.missing(target, namespace)
    found = WorkloadExplanation(
        target.ref(namespace), explain_pods(pods, explainer), preempted, unseen if pods else []
    )
    return print_workload(found) if output is Form.TABLE else emit(found, output)
