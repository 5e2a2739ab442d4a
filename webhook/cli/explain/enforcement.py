"""What will really happen under an installation: who evicts for a preemptor, and whom the guards bind."""

from webhook.cli.source import Source
from webhook.model.names import NEVER
from webhook.model.pod import Pod
from webhook.policy.rank import THROUGH_PODRANK
from webhook.preemption import Preemptor

_UNLESS_EXTENDER = "unless it calls podrank's extender"
_RESERVATION_ACTIONS = {
    "Report": "nobody: podrank only reports its plan, as reservations.action is Report",
    "Label": "whatever acts on podrank's labels, as reservations.action is Label",
    "Evict": "podrank, within the guards",
}


def who_evicts(preemptor: Preemptor, source: Source, admission_reason: str | None) -> str:
    subject, audits = preemptor.subject, source.policy.audits
    if isinstance(subject, Pod) and (subject.preemption_policy or _unstored(preemptor, source)) != NEVER:
        unless = "Audit mode stops nothing" if audits else f"it heeds no guard {_UNLESS_EXTENDER}"
        return f"{subject.ask.scheduler}, by stored priority; {unless}"
    if not source.knows_installation and THROUGH_PODRANK in (admission_reason or ""):
        return "podrank, within the guards, if it is installed as it was when this pod was created"
    if not (preemptor.may_preempt or preemptor.may_preempt_placeholders):
        return "nobody: it may not preempt"
    if audits:
        return "nobody: podrank is in Audit mode"
    if not isinstance(subject, Pod):
        return _RESERVATION_ACTIONS[source.policy.reservations.action]
    if subject.ask.scheduler in source.preempt_for:
        only = "" if preemptor.may_preempt else ", and only pods of negative priority"
        return f"podrank, within the guards{only}"
    if not preemptor.may_preempt:
        return "nobody: it may not preempt"
    if not source.knows_installation:
        return f"podrank if it preempts for {subject.ask.scheduler}, else nobody"
    return f"nobody: it is stored as Never, and podrank does not preempt for {subject.ask.scheduler}"


def _unstored(preemptor: Preemptor, source: Source) -> str:
    """A manifest in a snapshot has no policy yet; this is whether admission would store Never."""
    stays_with_scheduler = preemptor.may_preempt and preemptor.pod.ask.scheduler not in source.preempt_for
    return "" if stays_with_scheduler else NEVER


def whom_guards_bind(source: Source) -> str:
    if source.policy.audits:
        return "nobody: in Audit mode podrank only reports what a guard would have stopped"
    if not source.knows_installation:
        return f"podrank, wherever it preempts; not a scheduler, {_UNLESS_EXTENDER}"
    if not source.preempt_for:
        return f"no scheduler, {_UNLESS_EXTENDER}: podrank preempts for none (--preempt-for)"
    return (
        f"podrank, which preempts for {', '.join(sorted(source.preempt_for))} in opted-in namespaces. For "
        f"system pods and others that are not stored as Never, a scheduler passes them {_UNLESS_EXTENDER}"
    )
