"""`podrank history`."""

from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.connection import AsGroups, AsUser, Connection, Context, Kubeconfig, find_connection
from webhook.cli.events import OF_VICTIMS, Events, list_events
from webhook.cli.history import (
    REACH,
    Preemption,
    Total,
    duration,
    preemptions_in,
    print_preemptions,
    totals_of,
)
from webhook.cli.options import Form, Namespace, Output, Snapshot
from webhook.cli.terminal import emit, fail, heading, say, table
from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.files.documents import InvalidFile, read_file
from webhook.files.snapshot import reading_snapshot
from webhook.model.meta import Wire

app = typer.Typer()


class History(Wire):
    """What `-o json` prints."""

    preemptions: list[Preemption]
    totals: list[Total]


@app.command()
def history(
    namespace: Namespace = None,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Show every namespace.")] = False,
    limit: Annotated[int, typer.Option(min=0, metavar="ROWS", help="For each table; 0 shows all.")] = 50,
    snapshot: Snapshot = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    output: Output = Form.TABLE,
) -> None:
    """Show recent preemptions: what was evicted, when and why."""
    home = "" if everywhere else namespace or ""
    if snapshot and (kubeconfig or context or as_user):
        fail("give --snapshot, or --kubeconfig, --context and --as, not both")
    if snapshot:
        events, reach = _from_file(snapshot), f"This reaches back as far as the Events in {snapshot}."
    else:
        connection = find_connection(kubeconfig, context, as_user, as_groups)
        home = "" if everywhere else home or connection.namespace
        events, reach = _from_cluster(connection, home), REACH
    found = [each for each in preemptions_in(events) if home in ("", each.victim.namespace)]
    result = History(found, totals_of(found))
    if output is not Form.TABLE:
        emit(result, output)
        return
    if found:
        _print(result, limit, with_namespace=not home)
        say()
    else:
        say(f"No preemptions in namespace {home}." if home else "No preemptions in any namespace.")
    say(reach)


def _from_cluster(connection: Connection, namespace: str) -> Events:
    async def read(api: Api) -> Events:
        try:
            return await list_events(api, namespace, OF_VICTIMS)
        except ClusterError as error:
            if error.status != 403:
                raise
            where = f"in namespace {namespace}" if namespace else "across the cluster"
            raise ClusterError(f"cannot list events {where}; name your own with -n. {error}") from None

    return connection.run(read)


def _from_file(path: Path) -> Events:
    events = Events()
    try:
        with reading_snapshot(path):
            for document in read_file(path):
                if not document.kind:
                    raise document.not_an_object()
                events.take(document)
    except InvalidFile as error:
        fail(str(error))
    if not events.found:
        fail(f"{path} holds no Events; save them with: kubectl get events -A -o json")
    return events


def _print(result: History, limit: int, with_namespace: bool) -> None:
    def note_the_rest(count: int) -> None:
        if 0 < limit < count:
            say(f"... and {count - limit:,} more; see them with --limit 0 or -o json")

    print_preemptions(result.preemptions[: limit or None], with_namespace)
    note_the_rest(len(result.preemptions))
    heading("Totals")
    rows = (
        (each.namespace or "-", f"{each.evictions:,}", duration(each.lost_seconds or None))
        for each in result.totals[: limit or None]
    )
    table(("NAMESPACE", "EVICTIONS", "LOST RUN TIME"), rows)
    note_the_rest(len(result.totals))
    if unknown := sum(each.ran_seconds is None for each in result.preemptions):
        say(f"The run time of {unknown:,} is unknown and left out: a scheduler does not record it.")
