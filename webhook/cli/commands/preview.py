"""`podrank preview`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.connection import Context, Kubeconfig
from webhook.cli.options import OWN_NAMESPACE, ClusterPolicy, Form, Output, OwnNamespace, Snapshot
from webhook.cli.terminal import emit, fail, warn

if TYPE_CHECKING:
    from webhook.model.store import Store

app = typer.Typer()


@app.command()
def preview(
    opt_in: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMESPACE", help="Take this namespace to have opted in. Repeatable."),
    ] = None,
    opt_in_all: Annotated[bool, typer.Option("--opt-in-all", help="The same for every namespace.")] = False,
    policy: ClusterPolicy = None,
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
    own_namespace: OwnNamespace = OWN_NAMESPACE,
    output: Output = Form.TABLE,
) -> None:
    """Show what a policy or an opt-in would do.

    It names who would change rank, be refused or become a victim.
    """
    from webhook.cli.preview.text import print_report
    from webhook.cli.source import open_source
    from webhook.model.kinds import ALL_KINDS, NODES
    from webhook.preemption.state.cluster import Cluster
    from webhook.preview import analysis
    from webhook.preview.origins import Origins

    if html and html.resolve() in [each.resolve() for each in (snapshot, policy, kubeconfig) if each]:
        fail(f"--html would overwrite {html}, which is an input")
    origins, now = Origins(), datetime.now(UTC)
    source = open_source(
        policy_file=policy,
        snapshot=snapshot,
        kubeconfig=kubeconfig,
        context=context,
        own_namespace=own_namespace,
        kinds=[kind for kind in ALL_KINDS if kind is not NODES],
        pods=origins.pods,
    )
    if snapshot:
        _check_snapshot(source.store, snapshot)
    cluster = Cluster(source.store, source.policy, own_namespace)
    known = {each.name for each in source.store.namespaces} | {pod.namespace for pod in source.store.pods}
    asked = {name.strip() for names in opt_in or () for name in names.split(",")} - {""}
    only = None if everywhere else namespace
    _check_namespaces({*asked, *filter(None, [only])}, known)
    for name in sorted(asked & cluster.ranker.exempt_namespaces):
        warn(f"podrank never touches {name}, even if it opts in")
    opting_in = (known if opt_in_all else asked) - cluster.ranker.exempt_namespaces

    report = analysis.preview(cluster, origins, opting_in, now.timestamp(), only)
    title = f"{source.name}, under {source.policy_name}"
    if html:
        from webhook.cli.preview.page import render_page

        try:
            html.write_text(render_page(report, title, f"{now:%Y-%m-%d %H:%M} UTC"), "utf-8", "replace")
        except OSError as error:
            fail(f"{html}: {error.strerror}")
    if output is Form.TABLE:
        print_report(report, title, limit)
    else:
        emit(report, output)


def _check_snapshot(store: "Store", path: Path) -> None:
    """A kind that was left out of `kubectl get` must not read as "nothing is at risk"."""
    if not len(store.pods):
        fail(f"{path} holds no pods; add pods and -A to the kubectl command that made it")
    if absent := sorted({pod.namespace for pod in store.pods} - {each.name for each in store.namespaces}):
        more = f" and {len(absent) - 1:,} more" if absent[1:] else ""
        warn(f"{path} lacks the Namespace {absent[0]}{more}, so no opt-in label or other label is seen there")


def _check_namespaces(names: set[str], known: set[str]) -> None:
    from webhook.model.text import nearest

    for name in sorted(names - known):
        close = nearest(name, known)
        fail(f"there is no namespace {name}" + (f"; did you mean {close}?" if close else ""))
