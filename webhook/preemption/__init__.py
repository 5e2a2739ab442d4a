"""Who may evict whom, the cheapest way to make room, and what to do next. Pure rules.

The layers above import from here and from nowhere inside.
"""

from webhook.preemption.bypassed import bypassed_guard
from webhook.preemption.cache.assumed import ASSUMED_SECONDS, Assumption
from webhook.preemption.cache.budgets import MAX_BUDGETS_PER_POD
from webhook.preemption.cache.cache import Cache
from webhook.preemption.cache.gangs import Gang, counts_as_placed
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.extenders.kube_scheduler import Answer, OfferReviewer
from webhook.preemption.extenders.volcano import TaskReviewer
from webhook.preemption.fruitless import Breaker
from webhook.preemption.guards import Guards
from webhook.preemption.lookup import Ambiguous, NotFound, find
from webhook.preemption.planner.plan import Demand, Plan
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor, any_preemptor, overrides, pod_preemptor
from webhook.preemption.questions import Judgement, demand_of, judge, plan
from webhook.preemption.reasons import Reason
from webhook.preemption.reconcile.carry_on import CLOSED, pods_to_evict
from webhook.preemption.reconcile.conflicts import still_holds
from webhook.preemption.reconcile.decision import (
    Action,
    Decision,
    Delete,
    DryRun,
    Evict,
    Hold,
    Label,
    Nominate,
    RecordPlan,
    State,
    Tolerate,
)
from webhook.preemption.reconcile.gangs import rest_of_gang
from webhook.preemption.reconcile.pods import Circumstances, reconcile_pods
from webhook.preemption.reconcile.reservation import holder_of
from webhook.preemption.reconcile.reservations import concerns_us, reconcile_reservations
from webhook.preemption.steps import Steps, Work, finish
from webhook.preemption.verdicts import Verdict, judge_victims
from webhook.preemption.victim import Subject, Victim

__all__ = [
    "ASSUMED_SECONDS",
    "CLOSED",
    "MAX_BUDGETS_PER_POD",
    "Action",
    "Ambiguous",
    "Answer",
    "Assumption",
    "Breaker",
    "Cache",
    "Circumstances",
    "Decision",
    "Delete",
    "Demand",
    "DryRun",
    "Evict",
    "Gang",
    "Guards",
    "Hold",
    "Judgement",
    "Label",
    "Nominate",
    "NotFound",
    "OfferReviewer",
    "Plan",
    "Preemptor",
    "Reason",
    "RecordPlan",
    "Simulation",
    "Snapshot",
    "State",
    "Steps",
    "Subject",
    "TaskReviewer",
    "Tolerate",
    "Verdict",
    "Victim",
    "Work",
    "any_preemptor",
    "bypassed_guard",
    "concerns_us",
    "counts_as_placed",
    "demand_of",
    "find",
    "finish",
    "holder_of",
    "judge",
    "judge_victims",
    "overrides",
    "plan",
    "pod_preemptor",
    "pods_to_evict",
    "reconcile_pods",
    "reconcile_reservations",
    "rest_of_gang",
    "still_holds",
]
