"""Batches that are bounded in bytes as well as in number."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from app.records.limits import MIB

T = TypeVar("T")

PAGE_BYTES = 4 * MIB


def batches(items: Iterable[T], most: int, most_weight: int, weigh: Callable[[T], int]) -> Iterator[list[T]]:
    """An item heavier than `most_weight` gets a batch of its own."""
    batch: list[T] = []
    total = 0
    for item in items:
        weight = weigh(item)
        if batch and (len(batch) >= most or total + weight > most_weight):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += weight
    if batch:
        yield batch


def counted_batches(items: Iterable[T], most: int) -> Iterator[list[T]]:
    return batches(items, most, most, lambda _: 1)
