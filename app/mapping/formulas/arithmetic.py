"""The operators and functions of numbers. Where a result has no end, it has as many places as in Fable."""

import math
import statistics
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_EVEN, ROUND_HALF_UP, ROUND_UP, Decimal
from functools import partial, reduce
from itertools import chain

from app.mapping.formulas.values import ARITHMETIC, DIGITS, Fixed, fault, shown

_PLACES = 20
_ROUNDINGS = dict(enumerate((ROUND_DOWN, ROUND_HALF_UP, ROUND_HALF_EVEN, ROUND_UP)))
_PI = Decimal("3.141592653589793238462643383279502884197169399375105820974944592307816406286208998628034825342117068")
_ONE = Decimal(1)


def rounded(number: Decimal, places: int = 0, method: int = 1) -> Decimal:
    if abs(places) >= DIGITS or method not in _ROUNDINGS:
        raise fault(f"Rounding takes fewer than {DIGITS} places and a method from 0 to 3, not {places} and {method}.")
    if int(number.as_tuple().exponent) >= -places:
        return number
    return number.quantize(_ONE.scaleb(-places), _ROUNDINGS[method], ARITHMETIC)


def _fixed(number: Decimal, places: int = 0, method: int = 1) -> Fixed:
    padded = rounded(number, places, method).quantize(_ONE.scaleb(-places), context=ARITHMETIC)
    return Fixed(ARITHMETIC.plus(padded))  # This drops the sign of -0.00.


def _divide(left: Decimal, right: Decimal) -> Decimal:
    return rounded(ARITHMETIC.divide(left, _divisor(left, right)), _PLACES)


def _divisor(left: Decimal, right: Decimal) -> Decimal:
    if not right:
        raise fault(f"{shown(left)} is divided by zero.")
    return right


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    if exponent < 0:
        return _divide(_ONE, _power(base, exponent.copy_abs()))
    result = ARITHMETIC.power(base, exponent) if exponent else _ONE
    return result if exponent == exponent.to_integral_value() else rounded(result, _PLACES)


OPERATORS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": ARITHMETIC.add,
    "-": ARITHMETIC.subtract,
    "*": ARITHMETIC.multiply,
    "/": _divide,
    "%": lambda left, right: ARITHMETIC.remainder(left, _divisor(left, right)),
    "^": _power,
}


def _of_one(compute: Callable[[Decimal], Decimal]) -> Callable[..., Decimal]:
    def function(number: Decimal) -> Decimal:
        return compute(number)

    return function


def _of_an_angle(compute: Callable[[Decimal], float]) -> Callable[..., Decimal]:
    return _of_one(lambda radians: Decimal(repr(compute(radians))))


def _constant(value: Decimal, places: int = DIGITS - 1) -> Decimal:
    return rounded(value, places)


def _of_many(compute: Callable[[list[Decimal]], object], least: int = 1) -> Callable[..., object]:
    """With fewer than `least` numbers, the result is null."""

    def function(first: list[Decimal], *others: list[Decimal]) -> object:
        numbers = list(chain(first, *others))
        return compute(numbers) if len(numbers) >= least else None

    return function


def _square_root(number: Decimal) -> Decimal:
    return rounded(ARITHMETIC.sqrt(number), _PLACES)


def _percent(part: Decimal, whole: Decimal) -> Decimal:
    return ARITHMETIC.multiply(_divide(part, whole), 100)


def _compare(left: Decimal, right: Decimal) -> Decimal:
    return left.compare(right)


def _logarithm(number: Decimal, base: Decimal = Decimal(10), places: int = 9) -> Decimal:
    if number <= 0 or base <= 0 or base == 1:
        raise fault(f"{shown(number)} has no logarithm to the base {shown(base)}.")
    return _fixed(ARITHMETIC.divide(ARITHMETIC.ln(number), ARITHMETIC.ln(base)), places)


def _exponential(number: Decimal, places: int = 9) -> Decimal:
    return rounded(ARITHMETIC.exp(number), places)


def total(numbers: list[Decimal]) -> Decimal:
    return reduce(ARITHMETIC.add, numbers, Decimal(0))


def _mean(numbers: list[Decimal]) -> Decimal:
    return _divide(total(numbers), Decimal(len(numbers)))


def _median(numbers: list[Decimal]) -> Decimal:
    return _mean([statistics.median_low(numbers), statistics.median_high(numbers)])


def _variance(numbers: list[Decimal], is_sample: bool = True) -> Decimal:
    mean = _mean(numbers)
    squares = [ARITHMETIC.power(ARITHMETIC.subtract(number, mean), 2) for number in numbers]
    return _divide(total(squares), Decimal(len(numbers) - is_sample))


FUNCTIONS: dict[str, Callable[..., object]] = {
    "ABS": _of_one(ARITHMETIC.abs),
    "CEIL": _of_one(lambda number: number.to_integral_value(ROUND_CEILING)),
    "FLOOR": _of_one(lambda number: number.to_integral_value(ROUND_FLOOR)),
    "ROUND": rounded,
    "TOFIXED": _fixed,
    "SQRT": _square_root,
    "PERCENT": _percent,
    "COMPARE": _compare,
    "LOG": _logarithm,
    "EXP": _exponential,
    "PI": partial(_constant, _PI),
    "EULER": partial(_constant, ARITHMETIC.exp(1)),
    "RAD": _of_one(lambda degrees: _divide(ARITHMETIC.multiply(degrees, rounded(_PI, 15)), Decimal(180))),
    "SIN": _of_an_angle(math.sin),
    "COS": _of_an_angle(math.cos),
    "TAN": _of_an_angle(math.tan),
    "SUM": _of_many(total, least=0),
    "MIN": _of_many(min),
    "MAX": _of_many(max),
    "MEDIAN": _of_many(_median),
    "MODE": _of_many(statistics.multimode, least=0),
    "SORTSET": _of_many(sorted, least=0),
    **dict.fromkeys(("AVG", "MEAN"), _of_many(_mean)),
    **dict.fromkeys(("VAR", "VARA"), _of_many(_variance, least=2)),
    **dict.fromkeys(("STDEV", "STDEVA"), _of_many(lambda numbers: _square_root(_variance(numbers)), least=2)),
    "VARP": _of_many(lambda numbers: _variance(numbers, is_sample=False)),
    "STDEVP": _of_many(lambda numbers: _square_root(_variance(numbers, is_sample=False))),
}
