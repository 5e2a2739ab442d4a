"""`podrank demo`."""

import signal
from pathlib import Path

import typer

app = typer.Typer()


@app.command()
def demo() -> None:
    """Show both servers at work on an example. Needs no cluster."""
    from tempfile import TemporaryDirectory

    from webhook.cli.demonstration import demonstrate

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    with TemporaryDirectory(prefix="podrank-demo-") as scratch:
        demonstrate(Path(scratch))
