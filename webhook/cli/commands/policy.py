"""`podrank policy init`, `check` and `schema`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.connection import AsGroups, AsUser, Context, Kubeconfig
from webhook.cli.files import load_policy
from webhook.cli.options import OWN_NAMESPACE, OwnNamespace, Snapshot
from webhook.cli.preview.reading import KINDS, check_snapshot, namespaces_in
from webhook.cli.preview.words import what_gets_worse
from webhook.cli.source import open_source
from webhook.cli.terminal import emit, fail, printable, say, warn, write
from webhook.model.names import DEFAULT_SCHEDULER, SYSTEM_NAMESPACE
from webhook.model.text import counted
from webhook.policy.parse import InvalidPolicy, parse_policy
from webhook.policy.schema import json_schema
from webhook.policy.validation import doubts
from webhook.preview.analysis import preview
from webhook.preview.guards import Guards
from webhook.preview.origins import Origins
from webhook.preview.starting_policy import is_ranked_by_tier, starting_policy

app = typer.Typer()
policy_app = typer.Typer(help="Write a first policy, check one, or print the schema.", no_args_is_help=True)
app.add_typer(policy_app, name="policy")


@policy_app.command()
def init(
    snapshot: Snapshot = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    as_user: AsUser = None,
    as_groups: AsGroups = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
) -> None:
    """Print a starting policy that keeps a cluster's order of pods, and their right to preempt."""
    origins, exempt = Origins(), frozenset({SYSTEM_NAMESPACE, own_namespace})
    source = open_source(
        policy_file=None,
        snapshot=snapshot,
        kubeconfig=kubeconfig,
        context=context,
        own_namespace=own_namespace,
        as_user=as_user,
        as_groups=as_groups,
        kinds=KINDS,
        pods=origins.pods,
    )
    if snapshot:
        check_snapshot(source.store, snapshot)
    text = starting_policy(source.store, exempt)
    try:
        policy = parse_policy(text.encode())
    except InvalidPolicy as error:
        fail(f"{source.name} holds a name that no cluster would accept: {error}")
    # Where podrank is not installed yet, this is what the chart will do.
    preempt_for = source.preempt_for or frozenset({DEFAULT_SCHEDULER})
    guards = Guards(source.store, policy, own_namespace, preempt_for, time.time())
    report = preview(guards, origins, namespaces_in(source.store) - exempt)
    conflicts = (f"{each.kind} {each.name}: {each.message}" for each in report.conflicts)
    problems = [*what_gets_worse(report), *conflicts]
    if ranked := sum(is_ranked_by_tier(pod, guards.ranker.catalog) for pod in source.store.pods):
        problems.append(f"podrank already gives {counted(ranked, 'pod')} a tier, which this would take away.")
    if problems:
        text += "\n# Not reconciled, if every namespace opts in:\n"
        text += "".join(f"# - {printable(problem)}\n" for problem in problems)
    write(text.removesuffix("\n"))
    for problem in problems:
        warn(f"not reconciled: {problem}")


@policy_app.command()
def check(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="- is standard input.")
    ] = None,
    flagged: Annotated[list[Path] | None, typer.Option("--policy", "--filename", "-f", hidden=True)] = None,
) -> None:
    """Read policy files as the servers would, and name the first mistake."""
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
    emit(json_schema(), "json")
