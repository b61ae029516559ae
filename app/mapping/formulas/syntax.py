"""The grammar. Precedence is Fable's: a sign binds tighter than `^`, and every operator groups from the left."""

import re
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput

from app.mapping.errors import BadMapping
from app.records.problems import quoted, storable

_LONGEST = 10_000
_DIRECTIVE = re.compile(r"(?:^|=)\s*(SERIES|MONTECARLO|MULTIROWMAP|MAP)\s+\w", re.IGNORECASE)
_GRAMMAR = r"""
solver: name ASSIGN formula
?formula: comparison | comparison "?" formula "::" formula -> choice
?comparison: sum | comparison COMPARE sum -> operation
?sum: product | sum (PLUS | MINUS) product -> operation
?product: power | product TIMES power -> operation
?power: signed | power POWER signed -> operation
?signed: atom | MINUS signed -> negative
?atom: NUMBER -> number | TEXT -> text | name | "(" formula ")" -> group
    | NAME "(" (formula ("," formula)*)? ")" -> call
name: NAME | BRACED

ASSIGN: "=" | "?="
COMPARE: ">=" | "<=" | "==" | "!=" | ">" | "<"
PLUS: "+"
MINUS: "-"
TIMES: "*" | "/" | "%"
POWER: "^"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?/
TEXT: /"[^"]*"|'[^']*'/
NAME: /[^\W\d]([\w.]|\[("[^"]*"|'[^']*'|[0-9]*)\])*/
BRACED: /\{[^{}]*\}/
%ignore /\s+/
"""
_HINTS = {
    "=": "Compare with ==.",
    ":": "A choice is written condition ? one :: other.",
    "&": "Join texts with CONCAT(a, b), and conditions with AND(a, b).",
    "|": "Join conditions with OR(a, b).",
    "!": "Negate with NOT(a).",
    '"': "Close the quote.",
    "'": "Close the quote.",
}


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["formula", "solver"], propagate_positions=True)


def parse(text: str, start: str) -> Tree[Token]:
    if len(text) > _LONGEST:
        raise BadMapping(f"The formula has {len(text):,} characters; the limit is {_LONGEST:,}.")
    if storable(text) != text:
        raise BadMapping("The formula holds a NUL or half of a surrogate pair. Remove it.")
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as fault:
        if directive := _DIRECTIVE.search(text):
            raise refusal(text, directive.start(1), f"Fable's {directive[1]} is not supported. Use Each.") from None
        if "{~" in text:
            raise refusal(text, text.index("{~"), "A formula has no tags. Write Record.name alone.") from None
        if getattr(getattr(fault, "token", None), "type", None) == "$END":
            raise refusal(text, len(text), "It ends too early. Add the value or bracket that is missing.") from None
        at = fault.pos_in_stream or 0
        hint = _HINTS.get(text[at], "A name with blanks or signs goes in braces, as in {Record.Order No}.")
        raise refusal(text, at, f"{quoted(text[at : at + 20])} cannot stand here. {hint}") from None


def refusal(text: str, at: int, cause: str) -> BadMapping:
    return BadMapping(f"At character {at + 1:,} of {quoted(text)}: {cause}")
