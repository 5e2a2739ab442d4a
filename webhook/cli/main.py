"""The `podrank` command."""

import importlib
import pkgutil

import typer

from webhook.cli import commands

app = typer.Typer(
    name="podrank",
    help="Decides how important each pod is, and who may evict whom.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback()
def main() -> None:
    pass


for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
