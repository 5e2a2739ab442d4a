"""`podrank demo`."""

from pathlib import Path

import typer

app = typer.Typer()


@app.command(rich_help_panel="Before and after")
def demo() -> None:
    """Run both servers on an example cluster, show what they decide, and exit. Needs no cluster."""
    from tempfile import TemporaryDirectory

    from webhook.cli.demonstration import demonstrate

    with TemporaryDirectory(prefix="podrank-demo-") as scratch:
        demonstrate(Path(scratch))
