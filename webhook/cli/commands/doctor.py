"""`podrank doctor`: is the installation sound?"""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer

from webhook.cli.connection import AsGroups, AsUser, Context, Kubeconfig, find_connection
from webhook.cli.doctor.examination import examine
from webhook.cli.doctor.findings import Finding
from webhook.cli.options import OWN_NAMESPACE, Form, Output, OwnNamespace
from webhook.cli.terminal import Cell, Colour, emit, say, table

app = typer.Typer()

_COLOURS: dict[str, Colour] = {"ok": "green", "warning": "yellow", "failure": "red"}


@app.command()
def doctor(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Where to try a dry-run pod. Default: one that has opted in.",
        ),
    ] = None,
    sidecar_metrics: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Read the sidecar's metrics here, not through the API server."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
    output: Output = Form.TABLE,
) -> None:
    """Check an installation, and say how to mend it. Changes nothing."""
    findings = find_connection(kubeconfig, context, as_user, as_groups).run(
        lambda api: examine(api, own_namespace, namespace, sidecar_metrics)
    )
    counts = Counter(finding.status for finding in findings)
    if output is Form.TABLE:
        table(("CHECK", "RESULT", "FINDING"), _rows(findings))
        say()
        say(f"Failures: {counts['failure']}. Warnings: {counts['warning']}.")
    else:
        emit(findings, output)
    if counts["failure"] or (strict and counts["warning"]):
        raise typer.Exit(1)


def _rows(findings: list[Finding]) -> Iterator[tuple[str, str | Cell, str]]:
    for finding in findings:
        yield finding.check, Cell(finding.status, _COLOURS[finding.status]), finding.message
        if finding.fix:
            yield "", "", f"Fix: {finding.fix}"
