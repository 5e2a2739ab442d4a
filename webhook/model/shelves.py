"""A two-level dictionary that leaves no empty shelf behind, so that memory follows the cluster."""

from collections.abc import Iterable, ValuesView
from typing import Generic, TypeVar

T = TypeVar("T")


class Shelves(Generic[T]):
    def __init__(self) -> None:
        self._shelves: dict[str, dict[str, T]] = {}
        self._empty: dict[str, T] = {}

    def on(self, shelf: str) -> ValuesView[T]:
        return self._shelves.get(shelf, self._empty).values()

    def get(self, shelf: str, key: str) -> T | None:
        return self._shelves.get(shelf, self._empty).get(key)

    def names(self) -> Iterable[str]:
        return self._shelves

    def put(self, shelf: str, key: str, item: T) -> None:
        items = self._shelves.setdefault(shelf, {})
        items.pop(key, None)  # or the dictionary would keep the old item's copy of the key as well
        items[key] = item

    def drop(self, shelf: str, key: str) -> None:
        items = self._shelves.get(shelf)
        if items is not None:
            items.pop(key, None)
            if not items:
                del self._shelves[shelf]
