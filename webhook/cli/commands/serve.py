"""`podrank serve` and `podrank decide`: the two server processes."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from webhook.cli.options import OWN_NAMESPACE

if TYPE_CHECKING:
    from webhook.server.service import Context, Service

app = typer.Typer()


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def _flag(name: str, metavar: str | None, description: str, **more: Any) -> Any:
    variable = "PODRANK_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=description, **more)


Policy = Annotated[Path | None, _flag("policy", "FILE", "The policy file, reloaded when it changes.")]
Kubeconfig = Annotated[
    Path | None, _flag("kubeconfig", "FILE", "The cluster to watch. Default: the one this pod runs in.")
]
Snapshot = Annotated[
    Path | None, _flag("snapshot", "FILE", "Output of `kubectl get -o yaml`, used in place of a cluster.")
]
Listen = Annotated[str, _flag("listen", "HOST:PORT", "The TLS port. :PORT means every interface.")]
ProbeListen = Annotated[str, _flag("probe-listen", "HOST:PORT", "Serves /healthz, /readyz and /metrics.")]
Namespace = Annotated[str, _flag("namespace", "NAME", "podrank's own namespace, whose pods it leaves alone.")]
PreemptFor = Annotated[
    list[str] | None,
    _flag("preempt-for", "SCHEDULER", "The sidecar, not this scheduler, preempts for its pods. Repeatable."),
]
CertDir = Annotated[
    Path | None,
    _flag(
        "cert-dir",
        "DIR",
        "Holds tls.crt, tls.key and ca.crt: made if it is empty, reloaded when they change. "
        "Default: podrank/certs in your configuration folder.",
    ),
]
CertSecret = Annotated[
    str | None, _flag("cert-secret", "NAME", "The Secret that replicas share, in place of --cert-dir.")
]
CertNames = Annotated[
    list[str] | None, _flag("cert-name", "NAME", "A DNS name or IP address for the certificate. Repeatable.")
]
ShutdownDelay = Annotated[
    float, _flag("shutdown-delay", "SECONDS", "Keep serving this long after SIGTERM.", min=0, max=3600)
]
LogLevel = Annotated[Level, _flag("log-level", None, "The least that is logged.", case_sensitive=False)]


@app.command()
def serve(
    policy: Policy = None,
    kubeconfig: Kubeconfig = None,
    snapshot: Snapshot = None,
    listen: Listen = "127.0.0.1:8443",
    probe_listen: ProbeListen = "127.0.0.1:8080",
    namespace: Namespace = OWN_NAMESPACE,
    preempt_for: PreemptFor = None,
    cert_dir: CertDir = None,
    cert_secret: CertSecret = None,
    cert_names: CertNames = None,
    webhook_configuration: Annotated[
        str | None,
        _flag("webhook-configuration", "NAME", "The MutatingWebhookConfiguration whose caBundle to keep."),
    ] = None,
    shutdown_delay: ShutdownDelay = 0,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run the admission webhook, which ranks each new pod."""
    flags = dict(locals())
    from webhook.server.serve.admission import admission_service

    _run(admission_service, role="serve", **flags)


@app.command()
def decide(
    policy: Policy = None,
    kubeconfig: Kubeconfig = None,
    snapshot: Snapshot = None,
    listen: Listen = "127.0.0.1:8444",
    probe_listen: ProbeListen = "127.0.0.1:8081",
    namespace: Namespace = OWN_NAMESPACE,
    preempt_for: PreemptFor = None,
    cert_dir: CertDir = None,
    cert_secret: CertSecret = None,
    cert_names: CertNames = None,
    client_ca: Annotated[
        Path | None,
        _flag("client-ca", "FILE", "The CA of callers' certificates. Default: that of --cert-secret."),
    ] = None,
    client_names: Annotated[
        list[str] | None, _flag("client-name", "NAME", "A caller's common name or DNS name. Repeatable.")
    ] = None,
    token_file: Annotated[
        Path | None, _flag("token-file", "FILE", "Tokens, one a line, sent as Bearer or as a Basic password.")
    ] = None,
    shutdown_delay: ShutdownDelay = 0,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Run the sidecar, which judges who may be preempted."""
    flags = dict(locals())
    from webhook.server.decide.decisions import decision_service

    _run(decision_service, role="decide", **flags)


def _run(
    build: "Callable[[Context], Service]", *, listen: str, probe_listen: str, log_level: Level, **flags: Any
) -> None:
    import uvloop

    from webhook.server.runtime.logs import configure_logs
    from webhook.server.runtime.process import run
    from webhook.server.runtime.settings import Address, CannotStart, Settings

    given = {name: value for name, value in flags.items() if value is not None}
    given["preempt_for"] = frozenset(given.get("preempt_for", ()))
    if not given.get("cert_secret"):
        given.setdefault("cert_dir", Path(typer.get_app_dir("podrank")) / "certs")
    configure_logs(log_level)
    try:
        settings = Settings(
            listen=Address.parse(listen, "--listen"),
            probe_listen=Address.parse(probe_listen, "--probe-listen"),
            **given,
        )
        uvloop.run(run(settings, build))
    except CannotStart as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
