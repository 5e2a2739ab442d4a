"""`podrank demo`."""

import signal
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from webhook.cli.demonstration import demonstrate

app = typer.Typer()


@app.command()
def demo() -> None:
    """Show both servers at work on an example. Needs no cluster."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    with TemporaryDirectory(prefix="podrank-demo-") as scratch:
        demonstrate(Path(scratch))
