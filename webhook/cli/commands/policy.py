"""`podrank policy check` and `podrank policy schema`."""

from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.terminal import emit, fail, say, warn

app = typer.Typer()
policy_app = typer.Typer(help="Check a policy file, or print its schema.", no_args_is_help=True)
app.add_typer(policy_app, name="policy")


@policy_app.command()
def check(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="- is standard input.")
    ] = None,
    flagged: Annotated[list[Path] | None, typer.Option("--policy", "--filename", "-f", hidden=True)] = None,
) -> None:
    """Read policy files as the servers would, and name the first mistake."""
    from webhook.cli.files import load_policy
    from webhook.model.text import counted
    from webhook.policy.validation import doubts

    if not (files or flagged):
        fail("name a policy file, as in: podrank policy check policy.yaml")
    for path in (*(files or ()), *(flagged or ())):
        policy = load_policy(path)
        for doubt in doubts(policy):
            warn(f"{path}: {doubt}")
        rules = counted(len(policy.rules), "rule")
        say(f"{path} is valid: {policy.mode} mode, {len(policy.tiers)} tiers, {rules}")


@policy_app.command()
def schema() -> None:
    """Print the policy file's JSON Schema, for editors."""
    from webhook.policy.schema import json_schema

    emit(json_schema(), "json")
