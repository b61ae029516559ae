"""JSON that keeps every digit: integers are `int`, and all other numbers are `Decimal`."""

from collections.abc import Callable
from decimal import Decimal
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Record = dict[str, Any]

decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
_EMPTY_HASHER = blake2b(digest_size=12)


def decoder(shape: type[T]) -> Callable[[str | bytes], T]:
    return msgspec.json.Decoder(shape, float_hook=Decimal).decode


def to_text(value: object) -> str:
    return encode(value).decode()


def digest(encoded: bytes) -> str:
    hasher = _EMPTY_HASHER.copy()  # Making one costs as much as hashing a record.
    hasher.update(encoded)
    return hasher.hexdigest()
