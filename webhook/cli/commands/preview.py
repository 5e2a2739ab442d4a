"""`podrank preview`."""

from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from webhook.cli.connection import AsGroups, AsUser, Connection, Context, Kubeconfig, find_connection
from webhook.cli.options import OWN_NAMESPACE, ClusterPolicy, Form, Output, OwnNamespace, PreemptFor, Snapshot
from webhook.cli.preview.page import render_page
from webhook.cli.preview.reading import KINDS, check_snapshot, namespaces_in
from webhook.cli.preview.text import print_report
from webhook.cli.probes import try_swaps, what_to_allow
from webhook.cli.source import open_source
from webhook.cli.terminal import emit, fail, warn
from webhook.model.text import counted, nearest
from webhook.preview import analysis
from webhook.preview.guards import Guards
from webhook.preview.origins import Origins
from webhook.preview.report import OTHER_POLICY, Conflict, Report

app = typer.Typer()


@app.command()
def preview(
    opt_in: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMESPACE", help="Take this namespace to have opted in. Repeatable."),
    ] = None,
    opt_in_all: Annotated[bool, typer.Option("--opt-in-all", help="The same for every namespace.")] = False,
    policy: ClusterPolicy = None,
    preempt_for: PreemptFor = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Show only its workloads and their victims."),
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Show every namespace. This is the default.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report as a page.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="ROWS", help="For each table; 0 shows all.")] = 20,
    snapshot: Snapshot = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
    output: Output = Form.TABLE,
) -> None:
    """Show what a policy or an opt-in would do.

    It names who would change rank, be refused, become a victim, lose preemption or fall behind.
    """
    if html and html.resolve() in [each.resolve() for each in (snapshot, policy, kubeconfig) if each]:
        fail(f"--html would overwrite {html}, which is an input")
    origins, now = Origins(), datetime.now(UTC)
    source = open_source(
        policy_file=policy,
        snapshot=snapshot,
        kubeconfig=kubeconfig,
        context=context,
        own_namespace=own_namespace,
        as_user=as_user,
        as_groups=as_groups,
        preempt_for=preempt_for,
        kinds=KINDS,
        pods=origins.pods,
    )
    if snapshot:
        check_snapshot(source.store, snapshot)
    guards = Guards(source.store, source.policy, own_namespace, source.preempt_for, now.timestamp())
    known = namespaces_in(source.store)
    asked = {name.strip() for names in opt_in or () for name in names.split(",")} - {""}
    only = None if everywhere else namespace
    _check_namespaces({*asked, *filter(None, [only])}, known)
    for name in sorted(asked & guards.ranker.exempt_namespaces):
        warn(f"podrank never touches {name}, even if it opts in")
    opting_in = (known if opt_in_all else asked) - guards.ranker.exempt_namespaces

    report = analysis.preview(guards, origins, opting_in, only)
    if report.swaps and not snapshot:
        report = _with_other_policies(report, find_connection(kubeconfig, context, as_user, as_groups))
    title = f"{source.name}, under {source.policy_name}"
    if html:
        try:
            html.write_text(render_page(report, title, f"{now:%Y-%m-%d %H:%M} UTC"), "utf-8", "replace")
        except OSError as error:
            fail(f"{html}: {error.strerror}")
    if output is Form.TABLE:
        print_report(report, title, limit)
    else:
        emit(report, output)


def _with_other_policies(report: Report, connection: Connection) -> Report:
    refused, untried = connection.run(lambda api: try_swaps(api, report.swaps))
    if untried:
        why = untried[min(untried)]
        warn(f"could not try {counted(len(untried), 'managed name')} on other admission policies: {why}")
    conflicts = []
    for namespace, alike in groupby(sorted(refused), lambda swap: swap.namespace):
        swaps = list(alike)
        message = f"A dry-run pod was refused: {refused[swaps[0]]}. {what_to_allow(swaps)}"
        conflicts.append(Conflict(OTHER_POLICY, namespace, message))
    return replace(report, conflicts=(*conflicts, *report.conflicts))


def _check_namespaces(names: set[str], known: set[str]) -> None:
    for name in sorted(names - known):
        close = nearest(name, known)
        fail(f"there is no namespace {name}" + (f"; did you mean {close}?" if close else ""))
