"""The `podrank` command."""

import typer

from webhook.cli.commands import certificate, demo, doctor, explain, mutate, policy, preview, serve

app = typer.Typer(
    name="podrank",
    help="Decides how important each pod is, and who may evict whom.",
    no_args_is_help=True,
    rich_markup_mode=None,  # boxed help breaks words at 80 columns
    pretty_exceptions_enable=False,
)

for command in (demo, mutate, preview, explain, doctor, serve, policy, certificate):
    app.add_typer(command.app)
