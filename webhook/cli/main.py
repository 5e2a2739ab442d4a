"""The `podrank` command. Only the subcommand that runs is imported, since the servers' libraries are slow."""

from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from webhook.cli.terminal import fail, write

COMMANDS = {
    "demo": ("demo", "Show both servers at work on an example."),
    "mutate": ("mutate", "Show the rank that each pod in some manifests would get."),
    "preview": ("preview", "Show what a policy or an opt-in would do."),
    "explain": ("explain", "Explain a rank, its guards, and why it waits."),
    "history": ("history", "Show recent preemptions: what was evicted, when and why."),
    "doctor": ("doctor", "Check an installation, and say how to mend it."),
    "cleanup": ("cleanup", "Clear the nominations and taints left after uninstalling."),
    "serve": ("serve", "Run the admission webhook, which ranks each new pod."),
    "decide": ("serve", "Run the sidecar, which judges and carries out preemption."),
    "policy": ("policy", "Write a first policy, check one, or print the schema."),
    "certificate": ("certificate", "Issue a scheduler's client certificate, or change the CA."),
}
"""Each one's module in `commands`, and its line in the help."""


class _LazyGroup(TyperGroup):
    """Lists the commands from `COMMANDS`, and loads the one that is named."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            loaded = typer.Typer(rich_markup_mode=None)
            loaded.add_typer(import_module(f"webhook.cli.commands.{COMMANDS[args[0]][0]}").app)
            self.add_command(typer.main.get_group(loaded).commands[args[0]])
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:
            error.message = error.message.removeprefix("Value error, ")  # pydantic's, which typer passes on
            raise
        except MemoryError:
            fail("there is not enough memory for this input")


app = typer.Typer(
    name="podrank",
    cls=_LazyGroup,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,  # boxed help breaks words at 80 columns
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        write(f"podrank {version('podrank')}")
        raise typer.Exit


@app.callback()
def podrank(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Decides how important each pod is, and who may evict whom."""


def kubectl_plugin() -> None:
    """kubectl runs `kubectl-podrank` from the PATH for `kubectl podrank`."""
    app(prog_name="kubectl podrank")
