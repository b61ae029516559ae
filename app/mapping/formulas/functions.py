"""The table of functions. A function's annotations tell how many arguments it takes, and how each is converted."""

import inspect
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from app.mapping.formulas import arithmetic, dates, lists, texts, values
from app.mapping.formulas.values import Conversion
from app.mapping.reports import Notes

_CONVERSIONS: dict[object, Conversion | None] = {
    object: None,
    Decimal: values.as_number,
    int: values.as_whole,
    str: values.as_text,
    bool: values.is_true,
    datetime: values.as_date,
    list[Decimal]: values.as_numbers,
    list[Any]: values.as_list,
    dict[str, Any]: values.as_object,
}


class Function(NamedTuple):
    """If `most` is None, the last of `conversions` serves any number of arguments."""

    compute: Callable[..., object]
    takes_notes: bool
    conversions: list[Conversion | None]
    least: int
    most: int | None

    @classmethod
    def of(cls, compute: Callable[..., object]) -> "Function":
        """A formula cannot name an argument, so the parameters that `partial` has fixed by name do not count."""
        parameters = inspect.signature(compute).parameters.values()
        everything = [parameter for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]
        given = [parameter for parameter in everything if parameter.annotation is not Notes]
        single = [parameter for parameter in given if parameter.kind != parameter.VAR_POSITIONAL]
        least = sum(parameter.default is parameter.empty for parameter in single)
        conversions = [_CONVERSIONS[parameter.annotation] for parameter in given]
        return cls(compute, len(given) < len(everything), conversions, least, len(given) if single == given else None)

    def conversions_for(self, count: int) -> list[Conversion | None]:
        return [self.conversions[min(index, len(self.conversions) - 1)] for index in range(count)]


def _negated(value: bool) -> bool:
    return not value


FUNCTIONS = {
    name: Function.of(compute)
    for table in (arithmetic.FUNCTIONS, texts.FUNCTIONS, lists.FUNCTIONS, dates.FUNCTIONS, {"NOT": _negated})
    for name, compute in table.items()
}

_REASONS = {
    "it gives another value each time, so no record would ever be unchanged": (
        "RANDOMINTEGER RANDOMINTEGERBETWEEN RANDOMINTEGERUPTO RANDOMFLOAT RANDOMFLOATBETWEEN RANDOMFLOATUPTO"
    ),
    "it is for regressions, matrices or curves": (
        "POLYNOMIALREGRESSION SLOPE INTERCEPT LEASTSQUARES LINEST PREDICT MATRIXTRANSPOSE MATRIXMULTIPLY "
        "MATRIXVECTORMULTIPLY MATRIXINVERSE GAUSSIANELIMINATION BEZIERPOINT BEZIERCURVEFIT"
    ),
    "it reaches into the state of a Fable program": (
        "GETVALUE SETVALUE GETVALUEARRAY GETVALUEOBJECT AGGREGATIONHISTOGRAM DISTRIBUTIONHISTOGRAM"
    ),
    "it builds or changes the series of a chart": (
        "CUMULATIVESUMMATION SUBTRACTINGSUMMATION ITERATIVESERIES GENERATEARRAYOFOBJECTSFROMSETS "
        "OBJECTVALUESSORTBYEXTERNALOBJECTARRAY CREATEVALUEOBJECTBYHASHES"
    ),
}
REFUSED = {name: reason for reason, names in _REASONS.items() for name in names.split()}
