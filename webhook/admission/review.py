"""An AdmissionReview as the API server sends it, and the requests that podrank leaves alone."""

from typing import Annotated, Generic, Literal, TypeVar, cast

import msgspec

from webhook.model.errors import Unreadable
from webhook.model.meta import Metadata, Wire
from webhook.model.names import LONGEST_NAME
from webhook.model.pod_json import NO_METADATA, PodAnnotations, PodJson

T = TypeVar("T")


class RequestKind(Wire):
    """The kind of the object under review."""

    kind: str
    group: str = ""


class User(Wire):
    """Who sent the object to the API server."""

    username: str = ""
    groups: tuple[str, ...] | None = None


class Request(Wire, Generic[T]):
    """An AdmissionRequest whose object is read as `T`."""

    uid: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]
    """The reply repeats it, and a reply that nobody reads stays in memory."""
    kind: RequestKind
    operation: str
    namespace: str = ""
    sub_resource: str = ""
    user_info: User = User()
    dry_run: bool | None = None
    object: T | None = None


class Review(Wire, Generic[T]):
    """The envelope around a request."""

    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request[T]


class NewMetadata(Metadata[PodAnnotations]):
    """The metadata of a `NewPod`."""

    creation_timestamp: None = msgspec.field(default=None, name="(unread creationTimestamp)")
    deletion_timestamp: None = msgspec.field(default=None, name="(unread deletionTimestamp)")


class NewPod(PodJson):
    """A pod without what the API server is about to replace, which may hold a year that Python lacks."""

    metadata: NewMetadata = cast(NewMetadata, NO_METADATA)
    status: None = msgspec.field(default=None, name="(unread status)")


class PodUpdate(Request[NewPod]):
    """A request to change a stored pod."""

    old_object: NewPod | None = None


class _UpdateReview(Wire):
    request: PodUpdate


class OtherObject(Wire):
    """Any object that podrank leaves alone."""


AnyRequest = Request[NewPod] | PodUpdate | Request[OtherObject]

_POD = RequestKind("Pod")
_as_pod = msgspec.json.Decoder(Review[NewPod]).decode
_as_update = msgspec.json.Decoder(_UpdateReview).decode
_as_other = msgspec.json.Decoder(Review[OtherObject]).decode


def read_review(body: bytes) -> AnyRequest:
    """Raises `Unreadable` or `RecursionError`. Only a pod that is created or updated is typed."""
    try:
        return _typed(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Unreadable(f"not an AdmissionReview of admission.k8s.io/v1: {error}") from None


def _typed(body: bytes) -> AnyRequest:
    # The kind is inside the body. Nearly every body holds a new pod, so guessing that saves a pass over it.
    try:
        guess = _as_pod(body).request
        if guess.object is not None and _is(guess, "CREATE"):
            return guess
    except msgspec.ValidationError:
        if _is(_as_other(body).request, "CREATE"):
            raise
    request = _as_other(body).request
    if _is(request, "CREATE"):
        raise msgspec.ValidationError("a CREATE has no `request.object`")
    return _as_update(body).request if _is(request, "UPDATE") else request


def _is(request: AnyRequest, operation: str) -> bool:
    return request.operation == operation and not request.sub_resource and request.kind == _POD


def is_mirror(pod: PodJson, user: User) -> bool:
    """Anyone can write the annotation, so it counts only from a node."""
    annotations = pod.metadata.annotations
    return (
        annotations is not None
        and annotations.mirror is not None
        and user.username.startswith("system:node:")
        and "system:nodes" in (user.groups or ())
    )
