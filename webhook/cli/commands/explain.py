"""`podrank explain`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.connection import Context, Kubeconfig
from webhook.cli.options import OWN_NAMESPACE, ClusterPolicy, Form, Output, OwnNamespace, Snapshot
from webhook.cli.terminal import emit, fail, heading, say, table

if TYPE_CHECKING:
    from webhook.cli.explanation import Explanation
    from webhook.preemption import Cache, Subject

app = typer.Typer()

_KINDS = {
    spelling: kind
    for kind, short in (("Pod", "po"), ("Reservation", "rsv"), ("PodGroup", "pg"))
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}


@app.command()
def explain(
    target: Annotated[
        str, typer.Argument(metavar="KIND/NAME", help="pod/NAME, reservation/NAME or podgroup/NAME.")
    ],
    by: Annotated[
        str | None,
        typer.Option(metavar="KIND/[NAMESPACE/]NAME", help="Say only whether this one may preempt it."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Look for the name in every namespace.")
    ] = False,
    policy: ClusterPolicy = None,
    snapshot: Snapshot = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    own_namespace: OwnNamespace = OWN_NAMESPACE,
    output: Output = Form.TABLE,
) -> None:
    """Explain a rank, its guards, and why it waits."""
    from webhook.cli import explanation
    from webhook.cli.source import open_source
    from webhook.preemption import Cache
    from webhook.preview.origins import Origins

    wanted, rival = _parse(target), by and _parse(by)
    origins = Origins()
    source = open_source(
        policy_file=policy,
        snapshot=snapshot,
        kubeconfig=kubeconfig,
        context=context,
        own_namespace=own_namespace,
        pods=origins.pods,
    )
    cluster, at = Cache(source.store, source.policy, own_namespace), time.time()
    home = None if everywhere else namespace or source.namespace
    subject = _find(cluster, *wanted, home)
    if rival:
        preemptor = _find(cluster, *rival, home)
        verdict = explanation.verdict_on(subject, preemptor, cluster, at)
        if output is not Form.TABLE:
            emit(verdict, output)
            return
        may = "may" if verdict.preemptible else "may not"
        heading(f"{preemptor.ref} {may} preempt {subject.ref}: {verdict.reason}", first=True)
        say(verdict.message)
        return
    found = explanation.explain(subject, cluster, at, source.policy_name, origins.reasons.get(subject.ref))
    if output is Form.TABLE:
        _print(found)
    else:
        emit(found, output)


def _parse(text: str) -> tuple[str, str, str | None, str]:
    """Kind, API group, namespace and name."""
    resource, *path = text.split("/")
    spelling, _, group = resource.lower().partition(".")
    if spelling not in _KINDS or len(path) not in (1, 2) or not all(path):
        fail(f"{text} is not pod/NAME, reservation/NAME or podgroup/NAME")
    return _KINDS[spelling], group, path[0] if len(path) == 2 else None, path[-1]


def _find(
    cluster: "Cache", kind: str, group: str, namespace: str | None, name: str, home: str | None
) -> "Subject":
    from webhook.model.kinds import ALL_KINDS, POD_GROUPS
    from webhook.model.meta import Ref
    from webhook.preemption import Ambiguous, NotFound, find

    tables = [cluster.store.table(each) for each in ALL_KINDS if each.name == kind and each.namespaced]
    homes = sorted({where for each in tables for where, called in each.all_keys() if called == name})
    namespace = namespace or home or (homes[0] if len(homes) == 1 else None)
    if namespace is None and homes:
        fail(f"there is a {kind} {name} in each of {', '.join(homes)}; choose with -n")
    versions = [each.api_version for each in POD_GROUPS if each.api_version.startswith(f"{group}/")]
    try:
        return find(Ref(kind, namespace or "", name), cluster, versions[0] if versions else group)
    except NotFound as error:
        problem = str(error) if namespace or kind == "Reservation" else f"no namespace has a {kind} {name}"
        fail(problem + (f"; there is one in {', '.join(homes)}" if homes else ""))
    except Ambiguous:
        fail(f"several schedulers have that PodGroup; say which, as in podgroup.scheduling.volcano.sh/{name}")


def _print(found: "Explanation") -> None:
    from webhook.cli.wording import plan_lines

    stored, effective = found.stored, found.effective
    facts = (
        "no priority" if stored.priority is None else f"priority {stored.priority}",
        stored.priority_class_name and f"class {stored.priority_class_name}",
        stored.preemption_policy,
    )
    may = "may preempt" if effective.may_preempt else "may not preempt"
    sections: dict[str, list[str | None]] = {
        "Policy:": [found.policy],
        "State:": [found.state],
        "Stored:": [", ".join(filter(None, facts)), stored.reason],
        "Effective:": [f"priority {effective.priority}, {may}", effective.reason],
        "Guards:": [f"{guard.reason}: {guard.message}" for guard in found.guards]
        or ["none but its priority"],
        "Plan:": list(plan_lines(found.plan)) if found.plan else [],
    }
    heading(str(found.subject), first=True)
    table(
        (),
        (
            ("" if number else label, line)
            for label, lines in sections.items()
            for number, line in enumerate(filter(None, lines))
        ),
    )
