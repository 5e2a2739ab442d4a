"""`podrank certificate`: what an administrator does with podrank's own CA."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from certs.issuing import InvalidCertificate
from webhook.cli.authority import SharedAuthority
from webhook.cli.connection import AsGroups, AsUser, Connection, Context, Kubeconfig, find_connection
from webhook.cli.options import OWN_NAMESPACE, OwnNamespace
from webhook.cli.terminal import fail, say
from webhook.cluster.api import Api
from webhook.model.duration import parse_duration
from webhook.model.errors import Unreadable

app = typer.Typer()
certificate = typer.Typer(
    help="Issue a scheduler's client certificate, or change the CA.", no_args_is_help=True
)
app.add_typer(certificate, name="certificate")

SHORTEST_OVERLAP = timedelta(minutes=1)
"""Many times the interval at which replicas read the Secret."""
LONGEST_OVERLAP = timedelta(days=400)
LONGEST_NAME = 64
"""X.509's limit on a common name."""


@certificate.command()
def client(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write tls.crt, tls.key and ca.crt to this folder.")
    ] = None,
    secret: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write them to this Secret in podrank's namespace.")
    ] = None,
    name: Annotated[str, typer.Option(help="One of the sidecar's allowed client names.")] = "kube-scheduler",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
) -> None:
    """Issue the certificate with which a scheduler calls the sidecar. It lasts a year."""
    if not (out or secret):
        fail("say where the certificate goes, with --out DIR or --secret NAME")
    if not 0 < len(name.encode()) <= LONGEST_NAME:
        fail(f"--name must have 1 to {LONGEST_NAME} characters")
    connection = find_connection(kubeconfig, context, as_user, as_groups)
    _run(connection, own_namespace, lambda authority: authority.issue_client(name, out, secret))


@certificate.command()
def rotate_ca(
    overlap: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="How long until the new CA signs, and again until the old goes."
        ),
    ] = "24h",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
) -> None:
    """Begin a change of CA, which the replicas then carry through with no outage."""
    try:
        seconds = parse_duration(overlap)
    except Unreadable as error:
        fail(f"--overlap: {error}")
    if not SHORTEST_OVERLAP.total_seconds() <= seconds <= LONGEST_OVERLAP.total_seconds():
        fail(f"--overlap must be between 1m and {LONGEST_OVERLAP.days * 24}h")
    connection = find_connection(kubeconfig, context, as_user, as_groups)
    _run(connection, own_namespace, lambda authority: authority.begin_change(timedelta(seconds=seconds)))


def _run(
    connection: Connection, own_namespace: str, act: Callable[[SharedAuthority], Awaitable[str]]
) -> None:
    async def work(api: Api) -> str:
        return await act(await SharedAuthority.find(api, own_namespace))

    try:
        say(connection.run(work))
    except InvalidCertificate as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}")
