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


def decoder(shape: type[T]) -> Callable[[str | bytes], T]:
    return msgspec.json.Decoder(shape, float_hook=Decimal).decode


def to_text(value: object) -> str:
    return encode(value).decode()


def digest(encoded: bytes) -> str:
    return blake2b(encoded, digest_size=12).hexdigest()
