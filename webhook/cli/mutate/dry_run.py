"""Takes manifests through the API server's own steps and then through the webhook's rules."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from webhook.admission.outcome import Outcome, Patched, Refused, Unchanged
from webhook.admission.pods import admit_pod, put_back_on_base
from webhook.admission.review import PodUpdate, is_mirror, read_review
from webhook.cli.mutate.api_server import LimitRange, filled_in, with_default_requests, with_fields
from webhook.cli.mutate.templates import WORKLOAD_KINDS, pod_templates
from webhook.files.documents import Document, InvalidFile
from webhook.files.snapshot import known_kind, put_document
from webhook.model import names
from webhook.model.errors import Unreadable
from webhook.model.kinds import ADMISSION_KINDS, NAMESPACES, PODS, QUOTAS, RESERVATIONS
from webhook.model.meta import Metadata, NoAnnotations, Wire
from webhook.model.namespace import named_namespace
from webhook.model.pod import read_pod
from webhook.model.pod_json import PodJson
from webhook.model.quantity import Quantity
from webhook.model.store import Store
from webhook.model.text import KeyPath, spell
from webhook.policy.managed import base_in
from webhook.policy.rank import Refusal
from webhook.policy.ranker import Ranker
from webhook.policy.schema import Policy

T = TypeVar("T")


class Result(Wire):
    """What admission would do to one pod, template or Reservation."""

    file: str
    kind: str
    namespace: str
    name: str
    template: str = ""
    """Where in the object the pod is."""
    outcome: Literal["Patched", "Unchanged", "Refused"] = "Unchanged"
    priority_class_name: str | None = None
    priority: int | None = None
    preemption_policy: str | None = None
    reason: str = ""
    warnings: tuple[str, ...] = ()
    patch: tuple[dict[str, Any], ...] = ()


class DryRun:
    """Admission over the objects of some files. Its methods raise `InvalidFile`."""

    def __init__(
        self,
        policy: Policy,
        namespace: str,
        own_namespace: str,
        preempt_for: frozenset[str],
        warn: Callable[[str], None],
    ) -> None:
        self._store = Store()
        self._ranker = Ranker(self._store, policy, own_namespace, preempt_for)
        self._namespace, self._warn = namespace, warn
        self._default_requests: defaultdict[str, dict[str, Quantity]] = defaultdict(dict)

    def learn(self, documents: Iterable[Document], applied: bool) -> None:
        """Takes in the objects that bear on a rank. Those being `applied` go to the default namespace."""
        for document in documents:
            kind = known_kind(document)
            is_limit_range = (document.api_version, document.kind) == ("v1", "LimitRange")
            if applied and (is_limit_range or kind is QUOTAS):
                tree = document.tree()
                if isinstance(metadata := tree.get("metadata"), dict):
                    metadata["namespace"] = metadata.get("namespace") or self._namespace
                document.body = msgspec.json.encode(tree)
            if kind is NAMESPACES and applied:
                self._apply_namespace(document)
            elif kind is not None and kind in ADMISSION_KINDS:
                put_document(kind, self._store.table(kind), document)
            elif is_limit_range:
                limits = _typed(document, document.tree(), LimitRange)
                self._default_requests[limits.metadata.namespace_or_default] |= limits.default_requests()

    def _apply_namespace(self, document: Document) -> None:
        """As `kubectl apply` does, it keeps the labels that were set some other way, such as the opt-in."""
        namespaces = self._store.namespaces
        name = _typed(document, document.tree(), _Owner).metadata.name
        before = namespaces.get(name)
        put_document(NAMESPACES, namespaces, document)
        if before and (after := namespaces.get(name)):
            namespaces.put(named_namespace(name, {**before.labels, **after.labels}))

    def results(self, document: Document) -> Iterator[Result]:
        try:
            yield from self._results(document)
        except Unreadable as error:
            raise document.unreadable(error) from None

    def _results(self, document: Document) -> Iterator[Result]:
        if document.kind == "AdmissionReview":
            yield self._review(document)
            return
        kind, tree = known_kind(document), document.tree()
        templates = [((), tree)] if kind is PODS else list(pod_templates(tree))
        if kind is RESERVATIONS or (not templates and document.kind not in WORKLOAD_KINDS):
            return
        owner = _typed(document, tree, _Owner).metadata
        namespace, name = owner.namespace or self._namespace, owner.name or owner.generate_name
        if not name:
            raise document.error("it has no name", ("metadata",))
        if not templates:
            self._warn(
                f"{document.file}: passed over {document.kind} {name}, which has no template with containers"
            )
        for path, template in templates:
            try:
                pod = _pod(document, template, path)
            except InvalidFile as error:
                if kind is PODS or document.kind in WORKLOAD_KINDS:
                    raise
                # It may only look like a template, as a pattern in a Kyverno policy does.
                self._warn(f"passed over what is not a valid pod template: {error}")
                continue
            about = Result(document.file, document.kind, namespace, name, spell(path))
            result = self._admit(about, with_default_requests(pod, self._default_requests[namespace]))
            # The file lacks the fields that the API server fills in; `add` works with them or without.
            patch = tuple(each | {"op": "add"} if each["op"] == "replace" else each for each in result.patch)
            yield replace(result, patch=patch)

    def _review(self, document: Document) -> Result:
        request = document.read(lambda body: read_review(bytes(body)))
        subject = request.object
        about = Result(document.file, request.kind.kind, request.namespace, "")
        if isinstance(request, PodUpdate) or not isinstance(subject, PodJson):
            return replace(about, reason="only new pods are ranked")
        about = replace(about, name=subject.metadata.name or subject.metadata.generate_name)
        return self._admit(about, subject, mirror=is_mirror(subject, request.user_info))

    def _admit(self, about: Result, pod: PodJson, mirror: bool = False) -> Result:
        self._assume_opted_in(about.namespace)
        fields = filled_in(pod, self._ranker.catalog)
        if isinstance(fields, Refusal):
            return _with_outcome(about, Refused(fields.message))
        terms = self._ranker.namespace_policy(about.namespace)
        outcome: Outcome
        if mirror:
            outcome = Unchanged("a mirror pod only reflects what its node runs")
        elif terms is not None:
            outcome = admit_pod(with_fields(pod, fields), terms, self._ranker, in_one_step=True)
        elif base_in(fields.class_name) is not None and about.namespace not in self._ranker.exempt_namespaces:
            outcome = put_back_on_base(with_fields(pod, fields), self._ranker.catalog)
        elif base_in(fields.class_name) is not None:
            outcome = Refused(f"{fields.class_name} is only for namespaces that have opted in")
        elif about.namespace in self._ranker.exempt_namespaces:
            outcome = Unchanged(f"pods in {about.namespace} are never touched")
        else:
            outcome = Unchanged("its namespace has not opted in")
        if not isinstance(outcome, Refused):
            fields = (outcome.fields if isinstance(outcome, Patched) else None) or fields
            about = replace(
                about,
                priority_class_name=fields.class_name or None,
                priority=fields.priority,
                preemption_policy=fields.preemption_policy,
            )
        return _with_outcome(about, outcome)

    def _assume_opted_in(self, name: str) -> None:
        if self._store.namespaces.get(name) is not None:
            return
        self._store.namespaces.put(named_namespace(name, {names.OPT_IN: "true"}))
        if self._ranker.policy.rules and name not in self._ranker.exempt_namespaces:
            self._warn(f"namespace {name} is not in the input, so it is matched to rules by its name alone")


class _Owner(Wire):
    """An object of any kind, for its name."""

    metadata: Metadata[NoAnnotations] = Metadata()


def _typed(document: Document, tree: Any, shape: type[T], path: KeyPath = ()) -> T:
    try:
        return msgspec.json.decode(msgspec.json.encode(tree), type=shape)
    except msgspec.ValidationError as error:
        raise document.unreadable(error, path) from None


def _pod(document: Document, template: Any, path: KeyPath) -> PodJson:
    pod = _typed(document, template, PodJson, path)
    if not pod.spec.containers:
        raise document.error("it has no containers", (*path, "spec"))
    try:
        read_pod(pod)  # so that a quantity which the API server would refuse is an error here too
    except Unreadable as error:
        raise document.unreadable(error, path) from None
    return pod


def _with_outcome(about: Result, outcome: Outcome) -> Result:
    about = replace(about, reason=outcome.reason, warnings=outcome.warnings)
    if isinstance(outcome, Patched):
        return replace(about, outcome="Patched", patch=tuple(msgspec.json.decode(outcome.patch)))
    if isinstance(outcome, Refused):
        return replace(about, outcome="Refused")
    if isinstance(withheld := outcome.withheld, Patched):
        class_name = f" to {withheld.fields.class_name}" if withheld.fields else ""
        return replace(about, reason=f"Audit mode; it would be patched{class_name}: {withheld.reason}")
    return about
