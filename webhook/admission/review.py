"""An AdmissionReview as the API server sends it, and the requests that podrank leaves alone."""

from typing import Annotated, Generic, Literal, TypeVar, cast

import msgspec

from webhook.model.errors import Unreadable
from webhook.model.meta import Metadata, Wire
from webhook.model.names import LONGEST_NAME
from webhook.model.pod_json import NO_METADATA, PodAnnotations, PodJson
from webhook.model.reservation import ReservationJson

T = TypeVar("T")


class RequestKind(Wire):
    kind: str
    group: str = ""


class User(Wire):
    username: str = ""
    groups: tuple[str, ...] | None = None


class Request(Wire, Generic[T]):
    uid: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]
    """The reply repeats it, and a reply that nobody reads stays in memory."""
    kind: RequestKind
    operation: str
    namespace: str = ""
    sub_resource: str = ""
    user_info: User = User()
    object: T | None = None


class Review(Wire, Generic[T]):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request[T]


class NewMetadata(Metadata[PodAnnotations]):
    creation_timestamp: None = msgspec.field(default=None, name="(unread creationTimestamp)")
    deletion_timestamp: None = msgspec.field(default=None, name="(unread deletionTimestamp)")


class NewPod(PodJson):
    """Skips what the API server is about to replace: it may hold a year, such as 0, that Python lacks."""

    metadata: NewMetadata = cast(NewMetadata, NO_METADATA)
    status: None = msgspec.field(default=None, name="(unread status)")


class OtherObject(Wire):
    pass


class TooDeep(Unreadable):
    pass


AnyRequest = Request[NewPod] | Request[ReservationJson] | Request[OtherObject]

_POD = RequestKind("Pod")
_RESERVATION = RequestKind("Reservation", "scheduling.koordinator.sh")
_as_pod = msgspec.json.Decoder(Review[NewPod]).decode
_as_reservation = msgspec.json.Decoder(Review[ReservationJson]).decode
_as_other = msgspec.json.Decoder(Review[OtherObject]).decode


def read_review(body: bytes) -> AnyRequest:
    """Raises `Unreadable`. The object is typed only where the request creates a pod or a Reservation."""
    try:
        return _typed(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Unreadable(f"not an AdmissionReview of admission.k8s.io/v1: {error}") from None
    except RecursionError:
        raise TooDeep("the body is nested too deeply") from None


def _typed(body: bytes) -> AnyRequest:
    # The kind is inside the body. Nearly every body holds a new pod, so guessing that saves a pass over it.
    try:
        guess = _as_pod(body).request
        if guess.object is not None and _creates(guess, _POD):
            return guess
    except msgspec.ValidationError:
        if _creates(_as_other(body).request, _POD):
            raise
    request = _as_other(body).request
    if request.object is None and (_creates(request, _POD) or _creates(request, _RESERVATION)):
        raise msgspec.ValidationError("a CREATE has no `request.object`")
    return _as_reservation(body).request if _creates(request, _RESERVATION) else request


def _creates(request: AnyRequest, kind: RequestKind) -> bool:
    return request.operation == "CREATE" and not request.sub_resource and request.kind == kind


def is_mirror(pod: PodJson, user: User) -> bool:
    """Anyone can write the annotation, so it counts only from a node."""
    annotations = pod.metadata.annotations
    return (
        annotations is not None
        and annotations.mirror is not None
        and user.username.startswith("system:node:")
        and "system:nodes" in (user.groups or ())
    )
