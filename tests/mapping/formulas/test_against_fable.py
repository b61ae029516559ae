"""Fable's own parser is the judge of syntax, precedence and results. `FORMULA_SEEDS` sets the number of seeds."""

import json
import os
import random
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from app.mapping.cascade import compile_mapping
from app.mapping.errors import BadMapping
from app.mapping.formulas.compiler import Compiler
from app.mapping.formulas.functions import REFUSED
from app.mapping.formulas.values import as_result
from app.mapping.original.javascript import PLAIN_DECIMAL
from app.mapping.reports import Notes
from app.records.options import AdapterOptions
from app.records.problems import BadRecord
from tests.lab import meadow as real

pytestmark = pytest.mark.slow

ROW = {
    "a": "5",
    "b": 2.5,
    "c": "-0.75",
    "my col": 12,
    "zero": 0,
    "word": "abc",
    "empty": "",
    "list": [3, 1.5, 2, 2],
    "day": "2024-01-31T10:00:00Z",
    "later": "2026-03-30T09:00:00.5+02:00",
    "counts": {"y": 2, "x": 7, "z": 1},
    "lines": [{"kind": "a", "n": 2}, {"kind": "b", "n": 1}, {"kind": "a", "n": 5}],
}
NUMBERS = ["0", "1", "2", "3", "10", "0.5", "1.25", "@a", "@b", "@c", "@zero", "{@my col}", "@list[1]", "@list.length"]
CALLS = {"ABS": 1, "FLOOR": 1, "CEIL": 1, "ROUND": 1, "COMPARE": 2, "PERCENT": 2, "TERNARY": 3}
UNITS = ["MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR"]
OF_A_LIST = "SUM MIN MAX AVG MEAN MEDIAN MODE VAR VARA VARP STDEV STDEVA STDEVP SORTSET COUNT COUNTSET COUNTSETELEMENTS"
OF_AN_OBJECT = "OBJECTKEYSTOARRAY SETKEYSTOARRAY HISTOGRAMKEYSTOARRAY OBJECTVALUESTOARRAY SETVALUESTOARRAY"
EXAMPLES = [
    *(f"{name}(@list)" for name in f"{OF_A_LIST} BUCKETSET CLEANVALUEARRAY".split()),
    *(f"{name}(@counts)" for name in f"{OF_AN_OBJECT} HISTOGRAMVALUESTOARRAY CLEANVALUEOBJECT".split()),
    *(f"OBJECTKEYSTOARRAY({name}(@counts))" for name in ("SORTHISTOGRAM", "SORTHISTOGRAMBYKEYS")),
    *(f"DATEADD{unit}S(@day, {amount})" for unit in UNITS for amount in (1, -13)),
    *(f"DATE{unit}DIFFERENCE({pair})" for unit in UNITS for pair in ("@day, @later", "@later, @day")),
    *('DATEMATHADD(@day, 2, "day", "subtract")', "DATEFROMPARTS(2024, 2, 29, 13, 5)"),
    *("SQRT(2)", "LOG(1000)", "LOG(8, 2)", "EXP(1)", "RAD(90)", "SIN(1)", "COS(1)", "TAN(1)", "PI(30)", "EULER(30)"),
    *("(1 + 2) * 3", "-(2 + 3) ^ 2", "@a > 1 + 2 ? 1 + 1 :: 2 + 2", "0 ? 2 :: 0 ? 3 :: 4", "1 ? 0 ? 5 :: 6 :: 7"),
    *("ROUND(1250, -2)", "ROUND(1.255, 2, 0)", "ROUND(2.5, 0, 2)", 'CONCAT(TOFIXED(@b, 2), " x")', "2 ^ -2"),
    *('CONCAT(@word, " ", @list)', "CONCATRAW(@word, @a)", 'JOIN("-", @word, @list)', 'JOINRAW("-", @empty, @word)'),
    *(
        'RESOLVEHTMLENTITIES("a &amp; b&comma;")',
        'STRINGGETSEGMENTS("a,(b,c),", ",")',
        'STRINGCOUNTSEGMENTS("a,b,", ",")',
    ),
    *('IF(@word, "==", "abc", "y", "n")', 'IF(@a, "GTE", 6, "y", "n")', 'WHEN(@empty, "y", "n")', 'WHEN(@zero, "y")'),
    *(
        "SLICE(@list, 1, -1)",
        "MATCH(2, @list, 0)",
        "MATCH(2, @list, -1)",
        "ARRAYCONCAT(@list, @list)",
        "FLATTEN(@lines)",
    ),
    *("CREATEARRAYFROMABSOLUTEVALUES(1, @word)", "SUM(@lines[].n)", 'ENTRYINSET(@lines, "n", 1)'),
    *('SMALLESTINSET(@lines, "n")', 'LARGESTINSET(@lines, "n")', 'DISTRIBUTIONHISTOGRAMBYOBJECT(@lines, "kind")'),
    'AGGREGATIONHISTOGRAMBYOBJECT(@lines, "kind", "n")',
]


def by_fable(cases):
    if reason := real.missing():
        pytest.skip(reason)
    script = Path(__file__).with_name("solve.js").read_text()
    given = json.dumps({"row": ROW, "cases": cases}).replace("@", "IncomingRecord.")
    printed = subprocess.check_output(
        ["node", "-e", script], input=given, text=True, cwd=real.installed(), env=os.environ | {"TZ": "UTC"}
    )
    return json.loads(printed.splitlines()[-1], parse_float=Decimal)


def by_us(formula):
    row = json.loads(json.dumps(ROW), parse_float=Decimal)
    return as_result(
        Compiler({}, has_item=False)
        .formula(formula.replace("@", "Record."))
        .computed(row, Notes("Item", AdapterOptions()))
    )


def plain(value):
    """Fable has its numbers, and the results of its comparisons, as text."""
    if isinstance(value, list | dict):
        return list(map(plain, value)) if isinstance(value, list) else {name: plain(it) for name, it in value.items()}
    return Decimal(value) if isinstance(value, str) and PLAIN_DECIMAL.fullmatch(value) else value


def generated(chance, depth, steps):
    """Return a formula, and the same with a variable for each bracket, call and inner sign, which `steps` then set.

    Fable gets the second form, with at most two operators in a row, which is enough to show all precedence.
    Beyond that it loses operands: its 1 + -3 * 2 is -2, and its 0 - 2 ^ 3 * 3 is -8.
    """

    def apart(whole, flat):
        steps.append(f"step{len(steps)} = {flat}")
        return whole, f"step{len(steps) - 1}"

    def inner():
        return apart(*generated(chance, depth - 1, steps))

    def operand():
        kind = chance.random() if depth else 1
        if kind < 0.2:
            whole, name = inner()
            return f"({whole})", name
        if kind < 0.3:
            name, count = chance.choice(list(CALLS.items()))
            return apart(
                *(f"{name}({', '.join(texts)})" for texts in zip(*(inner() for _ in range(count)), strict=True))
            )
        return (chance.choice(NUMBERS),) * 2

    parts = [("-", "-")] * (chance.random() < 0.2) + [operand()]
    for _ in range(chance.choice([0, 1, 2, 2, 2])):
        sign = chance.choice([*"++--**/%^", ">", ">=", "<", "<=", "==", "!="])
        right = (chance.choice("023"),) * 2 if sign == "^" else operand()
        parts += [(f" {sign} ",) * 2, apart(*(f"-{text}" for text in right)) if chance.random() < 0.2 else right]
    whole, flat = map("".join, zip(*parts, strict=True))
    if depth and chance.random() < 0.15:
        return tuple("{} ? {} :: {}".format(*texts) for texts in zip(apart(whole, flat), inner(), inner(), strict=True))
    return whole, flat


@pytest.mark.parametrize("seed", range(int(os.environ.get("FORMULA_SEEDS", 2))))
def test_generated_formulas_give_what_fable_gives(seed):
    chance, ours, solvers = random.Random(seed), {}, {}
    for steps in ([] for _ in range(500)):
        formula, flat = generated(chance, 2, steps)
        try:
            ours[formula], solvers[formula] = plain(by_us(formula)), [*steps, f"result = {flat}"]
        except (BadRecord, BadMapping) as refusal:  # Fable hides the one, and has no limit on the other.
            assert "divided by zero" in str(refusal) or "100 digits" in str(refusal)

    assert len(ours) > 250
    theirs = dict(zip(ours, plain(by_fable(list(solvers.values()))["results"]), strict=True))
    assert {
        formula: (result, theirs[formula]) for formula, result in ours.items() if not agree(result, theirs[formula])
    } == {}


def agree(ours, theirs):
    """A fraction has 100 digits here, and all of them in Fable."""
    return ours == theirs or (isinstance(theirs, Decimal) and abs(ours - theirs) < abs(theirs) / 10**90)


def test_each_function_gives_what_fable_gives():
    theirs = plain(by_fable([[f"result = {formula}"] for formula in EXAMPLES])["results"])
    assert {formula: plain(by_us(formula)) for formula in EXAMPLES} == dict(zip(EXAMPLES, theirs, strict=True))


def test_each_of_fables_functions_is_known_or_refused_by_name():
    names = [name.upper() for name in by_fable([])["functions"]]
    assert len(names) == 116 and REFUSED.keys() < set(names)
    for name in names:
        try:
            compile_mapping({"Solvers": [f"x = {name}(IncomingRecord.a)"]})
            assert name not in REFUSED
        except BadMapping as refusal:
            assert (f"function {name} is not supported" if name in REFUSED else f"{name} takes") in str(refusal)
