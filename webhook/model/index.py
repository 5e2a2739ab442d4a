"""Items grouped by one value, such as pods by node."""

from collections.abc import Iterable, ValuesView
from typing import Generic, TypeVar

T = TypeVar("T")


class Index(Generic[T]):
    """A two-level dictionary that keeps no empty bucket, so that memory follows the cluster."""

    def __init__(self) -> None:
        self._buckets: dict[str, dict[str, T]] = {}
        self._empty: dict[str, T] = {}

    def on(self, bucket: str) -> ValuesView[T]:
        return self._buckets.get(bucket, self._empty).values()

    def get(self, bucket: str, key: str) -> T | None:
        return self._buckets.get(bucket, self._empty).get(key)

    def names(self) -> Iterable[str]:
        return self._buckets

    def put(self, bucket: str, key: str, item: T) -> None:
        items = self._buckets.setdefault(bucket, {})
        items.pop(key, None)  # or the dictionary would keep the old item's copy of the key as well
        items[key] = item

    def drop(self, bucket: str, key: str) -> None:
        items = self._buckets.get(bucket)
        if items is not None:
            items.pop(key, None)
            if not items:
                del self._buckets[bucket]
