"""`podrank mutate`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.files import STANDARD_INPUT, load_policy, read_manifests
from webhook.cli.mutate.dry_run import DryRun, Result
from webhook.cli.options import OWN_NAMESPACE, OwnNamespace, PreemptFor, schedulers_named
from webhook.cli.terminal import Cell, emit, fail, table, warn, write
from webhook.files.documents import Document, InvalidFile, read_file
from webhook.files.snapshot import reading_snapshot

app = typer.Typer()


class Form(StrEnum):
    """What `-o` takes here."""

    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    PATCH = "patch"


@app.command()
def mutate(
    files: Annotated[
        list[Path],
        typer.Option("--filename", "-f", metavar="FILE|DIR|-", help="Manifests to read. Repeatable."),
    ],
    recursive: Annotated[bool, typer.Option("--recursive", "-R", help="Read subfolders too.")] = False,
    policy: Annotated[
        Path | None, typer.Option("--policy", metavar="FILE", help="Default: the built-in defaults.")
    ] = None,
    snapshot: Annotated[
        Path | None,
        typer.Option("--snapshot", metavar="FILE", help="The cluster's classes, namespaces and quotas."),
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="For objects that name none.")
    ] = "default",
    preempt_for: PreemptFor = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
    output: Annotated[Form, typer.Option("--output", "-o", help="How to print the result.")] = Form.TABLE,
) -> None:
    """Show the rank that each pod in some manifests would get. Exits 1 if one would be refused."""
    if [*files, policy].count(STANDARD_INPUT) > 1:
        fail("standard input can be read only once")
    run = DryRun(load_policy(policy), namespace, own_namespace, schedulers_named(preempt_for), warn)
    try:
        documents = list(_some(read_manifests(files, recursive), files))
        if snapshot:
            with reading_snapshot(snapshot):
                run.learn(_some(read_file(snapshot), [snapshot]), applied=False)
        run.learn(documents, applied=True)
        results = [result for document in documents for result in run.results(document)]
    except InvalidFile as error:
        fail(str(error))
    _print(results, output)
    raise typer.Exit(any(result.outcome == "Refused" for result in results))


def _some(documents: Iterator[Document], paths: Sequence[Path]) -> Iterator[Document]:
    """A helm or kubectl that failed leaves an empty file, which must not pass a check."""
    if (first := next(documents, None)) is None:
        named = ("standard input" if str(path) == "-" else str(path) for path in paths)
        fail(f"there is no Kubernetes object in {', '.join(named)}")
    return chain([first], documents)


def _print(results: Sequence[Result], output: Form) -> None:
    if output in (Form.JSON, Form.YAML):
        emit(results, output)
        return
    if not results:
        warn("the input holds no pod or pod template")
        return
    siblings = Counter((each.file, each.kind, each.namespace, each.name) for each in results if each.template)

    def title(result: Result) -> str:
        several = siblings[result.file, result.kind, result.namespace, result.name] > 1
        return f"{result.kind.lower()}/{result.name}" + (f":{result.template}" if several else "")

    if output is Form.PATCH:
        for result in results:
            write(json.dumps(result.patch))
    else:
        header = ("NAMESPACE", "NAME", "PRIORITY", "PREEMPTION", "CLASS", "WHY")
        table(header, ((each.namespace or "-", title(each), *_rank(each), each.reason) for each in results))
    for result in results:
        refusal = [f"refused: {result.reason}"] if (output, result.outcome) == (Form.PATCH, "Refused") else []
        for warning in (*refusal, *result.warnings):
            if warning not in result.reason:
                warn(f"{title(result)}: {warning}")


def _rank(result: Result) -> tuple[str | Cell, str, str]:
    if result.outcome == "Refused":
        return Cell("REFUSED", "red"), "-", "-"
    priority = "-" if result.priority is None else str(result.priority)
    return priority, result.preemption_policy or "-", result.priority_class_name or "<none>"
