"""May this preemptor evict those victims, and if not, why?"""

from collections.abc import Sequence

from webhook.model.group import UNKNOWN_MINIMUM, Dialect
from webhook.model.meta import Record
from webhook.preemption.cache.budgets import TOO_MANY
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.guards import Guards
from webhook.preemption.guards.framework import Guard
from webhook.preemption.guards.priority import comparison
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.victim import BudgetKey, Victim, eviction_order


class Verdict(Record):
    """The answer for one victim."""

    victim: Victim
    reason: Reason
    refusal: tuple[Guard, Victim] | None = None
    """The guard that keeps it, and on whose account."""
    budget: BudgetKey | None = None
    """Or the gang or PodDisruptionBudget that does."""


def judge_victims(preemptor: Preemptor, victims: Sequence[Victim], simulation: Simulation) -> list[Verdict]:
    """As a set, in which the least important use up the budgets first. Answers in the order given."""
    guards = Guards(preemptor, simulation.at)
    refusals = [guards.refusal(victim) for victim in victims]
    # A victim that is named twice goes only once.
    unguarded = {
        (victim.subject.ref, victim.uid): victim
        for victim, refusal in zip(victims, refusals, strict=True)
        if refusal is None and victim.disruptions and not preemptor.overrides
    }
    unaffordable = simulation.unaffordable(sorted(unguarded.values(), key=eviction_order))

    def verdict(victim: Victim, refusal: tuple[Guard, Victim] | None) -> Verdict:
        if refusal is not None:
            return Verdict(victim, refusal[0].reason, refusal)
        if budget := unaffordable.get(victim.uid):
            return Verdict(victim, budget.reason, budget=budget)
        return Verdict(victim, Reason.TERMINATING if victim.terminating else Reason.LOWER_PRIORITY)

    return list(map(verdict, victims, refusals))


def explain_verdict(preemptor: Preemptor, verdict: Verdict, snapshot: Snapshot, at: float) -> str:
    """A sentence that a person can act on."""
    victim = verdict.victim
    name = victim.subject.ref
    if verdict.refusal is not None:
        guard, kept = verdict.refusal
        because = guard.explain(preemptor, kept, at)
        return because if kept is victim else f"{kept.subject.ref} would go with {name}. {because}"
    if verdict.budget is not None:
        return f"Evicting {name} {describe_overdraft(verdict.budget, snapshot)}."
    if victim.terminating:
        return f"{name} is already being deleted, so taking its room costs nothing."
    if preemptor.ignores_priority:
        return f"Nothing guards {name}."
    waived = "the preemptor overrides every guard" if preemptor.overrides else "nothing guards it"
    return f"{name} {comparison(preemptor, victim, 'below')}, and {waived}."


def describe_overdraft(budget: BudgetKey, snapshot: Snapshot) -> str:
    left = max(snapshot.budgets.get(budget, 0), 0)
    if budget.name == TOO_MANY and budget.reason is Reason.DISRUPTION_BUDGET:
        return "could overdraw a PodDisruptionBudget: its namespace has more for it than podrank evaluates"
    if budget.reason is Reason.DISRUPTION_BUDGET:
        return f"would overdraw PodDisruptionBudget {budget.name}, which allows {left} in all"
    dialect, _, leader = budget.pool.partition(" ")
    gang = snapshot.gangs.get((Dialect(dialect), budget.namespace, budget.name))
    if leader:
        return f"would leave gang {budget.name} without its leader"
    if gang is None or gang.minimum == UNKNOWN_MINIMUM:
        return f"could break gang {budget.name}, whose minimum cannot be read; correct it"
    return f"would take gang {budget.name} below its minimum of {gang.minimum}; it can spare {left}"
