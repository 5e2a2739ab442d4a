"""An explanation for the terminal."""

from collections.abc import Sequence

from webhook.cli.explain.explanation import Explanation
from webhook.cli.explain.workload import WorkloadExplanation
from webhook.cli.history import Preemption, print_preemptions
from webhook.cli.terminal import heading, say, table
from webhook.cli.wording import plan_lines
from webhook.model.meta import rfc3339
from webhook.model.text import counted

MOST_SHOWN = 10


def print_subject(found: Explanation) -> None:
    heading(str(found.subject), first=True)
    _print_facts(found)
    _print_closing(found.preempted, found.not_seen)


def print_workload(found: WorkloadExplanation) -> None:
    pods = sum(len(group.pods) for group in found.groups)
    gone = "has gone" if found.subject.kind == "Pod" else "has no pods"
    heading(f"{found.subject}: {counted(pods, 'pod')}" if pods else f"{found.subject} {gone}", first=True)
    for group in found.groups[:MOST_SHOWN]:
        others = f", and {len(group.pods) - 1:,} more like it" if group.pods[1:] else ""
        heading(f"{group.example.subject}{others}")
        _print_facts(group.example)
    _note_the_rest(found.groups)
    _print_closing(found.preempted, found.not_seen)


def _print_facts(found: Explanation) -> None:
    stored, effective = found.stored, found.effective
    facts = (
        "no priority" if stored.priority is None else f"priority {stored.priority}",
        stored.priority_class_name and f"class {stored.priority_class_name}",
        stored.preemption_policy,
    )
    may = "may preempt" if effective.may_preempt else "may not preempt"
    guards = [f"{guard.reason}: {guard.message}" for guard in found.guards]
    sections: dict[str, Sequence[str | None]] = {
        "Policy:": [found.policy],
        "State:": [found.state],
        "Stored:": [", ".join(filter(None, facts)), stored.reason],
        "Effective:": [f"priority {effective.priority}, {may}", effective.reason],
        "Evicts for it:": [found.evicts_for_it],
        "Guards:": guards or ["none but its priority"],
        "They bind:": [found.guards_bind] if guards else [],
        "Plan:": list(plan_lines(found.plan)) if found.plan else [],
        "Events:": [f"{rfc3339(each.at.timestamp())} {each.reason}: {each.message}" for each in found.events],
    }
    table(
        (),
        (
            ("" if number else label, line)
            for label, lines in sections.items()
            for number, line in enumerate(filter(None, lines))
        ),
    )


def _print_closing(preempted: Sequence[Preemption], not_seen: Sequence[str]) -> None:
    if preempted:
        heading("Preempted")
        print_preemptions(preempted[:MOST_SHOWN])
        _note_the_rest(preempted)
    if not_seen:
        heading("Could not see")
        for each in not_seen:
            say(f"- {each}")


def _note_the_rest(items: Sequence[object]) -> None:
    if len(items) > MOST_SHOWN:
        say(f"... and {len(items) - MOST_SHOWN:,} more; see them with -o json")
