"""Turns a formula's syntax tree into a function of a row, and refuses what no row could make right."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from lark import Token, Tree

from app.mapping.addresses import VARIABLES, Address, Path, Read, follow, parse_path, record_address, within_row
from app.mapping.errors import BadMapping
from app.mapping.formulas import logic
from app.mapping.formulas.arithmetic import OPERATORS
from app.mapping.formulas.formula import Formula, Kind, cause_of
from app.mapping.formulas.functions import FUNCTIONS, REFUSED, Function
from app.mapping.formulas.logic import COMPARISONS, Evaluate, Term
from app.mapping.formulas.syntax import parse, refusal
from app.mapping.formulas.values import (
    ARITHMETIC,
    as_list,
    as_number,
    fault,
    shown,
    spend,
    spend_on_members,
)
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted
from app.records.values.nulls import NULL_WORD, null_marks

_DEEPEST = 100
_MOST_CHARACTERS = 200_000
_LONGEST_SOURCE = 60
_WORDS = {"true": True, "false": False, "null": None}
# These functions compute only the arguments that they need. Each has its builder, and its least and most arguments.
_CHOOSING: dict[str, tuple[Callable[..., Evaluate], int, int | None]] = {
    "IF": (logic.choice, 4, 5),
    "WHEN": (logic.when, 2, 3),
    "TERNARY": (logic.choice, 2, 3),
    "COALESCE": (logic.coalesce, 2, None),
    "AND": (partial(logic.deciding_on, False), 2, None),
    "OR": (partial(logic.deciding_on, True), 2, None),
    "LOOKUP": (logic.lookup, 2, 3),
}


@dataclass
class Compiler:
    """It compiles all the formulas of one mapping, and each of them once."""

    lookups: Mapping[str, Mapping[str, object]]
    has_item: bool
    _characters: int = 0
    _formulas: dict[tuple[str, bool], Formula] = field(default_factory=dict)
    _trees: dict[str, Tree[Token]] = field(default_factory=dict)

    def formula(self, text: str, *, may_read_item: bool = True) -> Formula:
        if (key := (text, self.has_item and may_read_item)) not in self._formulas:
            self._formulas[key] = _Walk(text, self.lookups, key[1], ()).formula(self._parsed(text, "formula"))
        return self._formulas[key]

    def solver(self, text: str, variables: Collection[str]) -> tuple[str, str, Formula]:
        """Return the target, the sign of the assignment, and the formula."""
        if text not in self._trees:
            self._trees[text] = self._parsed(text, "solver")
        parts: list[Any] = self._trees[text].children
        return _name(parts[0]), str(parts[1]), _Walk(text, self.lookups, False, variables).formula(parts[2])

    def _parsed(self, text: str, start: str) -> Tree[Token]:
        self._characters += len(text)
        if self._characters > _MOST_CHARACTERS:
            raise BadMapping(f"The mapping's formulas have more than {_MOST_CHARACTERS:,} characters together.")
        return parse(text, start)


@dataclass
class _Walk:
    text: str
    lookups: Mapping[str, Mapping[str, object]]
    has_item: bool
    variables: Collection[str]
    reads: list[Read] = field(default_factory=list)
    addresses: dict[str, Address] = field(default_factory=dict)  # The keys are the names that the formula writes.
    lists: list[Path] = field(default_factory=list)
    kind: Kind = "other"

    def formula(self, tree: Tree[Token]) -> Formula:
        term = self._term(tree, 0, has_default=False)
        kind: Kind = "name" if tree.data == "name" else self.kind
        return Formula(term, tuple(dict.fromkeys(self.reads)), kind, tuple(self.lists))

    def _term(self, tree: Tree[Token], depth: int, *, has_default: bool) -> Term:
        if depth > _DEEPEST:
            raise self._refusal(tree, f"Brackets, calls and operators nest more than {_DEEPEST} deep.")
        source = self.text[tree.meta.start_pos : tree.meta.end_pos]
        source = source if len(source) <= _LONGEST_SOURCE else f"{source[: _LONGEST_SOURCE - 3]}..."
        word = next((str(child) for child in tree.children if isinstance(child, Token)), "")
        branches = [child for child in tree.children if isinstance(child, Tree)]
        optional = branches[:-1] if tree.data == "call" and word.upper() == "COALESCE" else []
        terms = [
            self._term(branch, depth + 1, has_default=has_default or index < len(optional))
            for index, branch in enumerate(branches)
        ]
        match tree.data:
            case "number":
                return self._constant(tree, source, lambda: ARITHMETIC.create_decimal(word))
            case "text":
                return self._constant(tree, source, lambda: word[1:-1])
            case "name":
                return Term(self._reading(tree, has_default, is_alone=depth == 0), _name(tree))
            case "group":
                return terms[0]
            case "negative":
                return self._arithmetic(tree, source, "-", Term(lambda row, notes: 0, "0", Decimal(0)), terms[0])
            case "operation" if word in OPERATORS:
                return self._arithmetic(tree, source, word, *terms)
            case "operation":
                return Term(logic.comparison(terms[0], word, terms[1]), source)
        return Term(self._call(tree, word.upper() or "TERNARY", terms), source)

    def _constant(self, tree: Tree[Token], source: str, compute: Callable[[], object]) -> Term:
        try:
            value = compute()
        except BadRecord as bad:
            raise self._refusal(tree, bad.problem.detail) from None
        except ArithmeticError as error:
            raise self._refusal(tree, cause_of(error)) from None
        return Term(lambda row, notes: value, source, value)

    def _arithmetic(self, tree: Tree[Token], source: str, sign: str, left: Term, right: Term) -> Term:
        compute = OPERATORS[sign]
        if isinstance(left.constant, Decimal) and isinstance(right.constant, Decimal):
            return self._constant(tree, source, partial(compute, left.constant, right.constant))
        first, second = _as_number(left), _as_number(right)

        def evaluate(row: Record, notes: Notes) -> Decimal:
            numbers = first(row, notes), second(row, notes)
            try:
                return compute(*numbers)
            except ArithmeticError as error:
                raise fault(f"{f' {sign} '.join(map(shown, numbers))} has no result. {cause_of(error)}") from None

        return Term(evaluate, source)

    def _reading(self, tree: Tree[Token], has_default: bool, *, is_alone: bool) -> Evaluate:
        name = _name(tree)
        first, *inner = name.split("[]")
        if (path := parse_path(first)) and (path[0] in self.variables or first in self.variables):
            address = Address((VARIABLES, *((first,) if first in self.variables else path)), "")
            if first == "NewRecordPrototype":
                raise self._refusal(tree, "Name one field of NewRecordPrototype.")
        elif name.lower() in _WORDS:
            return lambda row, notes: _WORDS[name.lower()]
        elif found := record_address(within_row(first.replace("IncomingRecord", "Record", 1), self.has_item)):
            address = self.addresses[name] = found
            self.reads.append(Read(address, has_default))
        else:
            others = "a variable that is set before" if self.variables else "Headers.name, or with Each, Item"
            remedy = f"Write {'Incoming' if self.variables else ''}Record.name, or {others}. Text goes in quotes, "
            raise self._refusal(tree, f"{quoted(name)} is unknown. {remedy}and a name with signs in braces.")
        read = _value_at(address, name, is_alone)
        return _of_each(read, list(map(parse_path, inner))) if inner else read

    def _call(self, tree: Tree[Token], name: str, terms: Sequence[Term]) -> Evaluate:
        if name in REFUSED:
            raise self._refusal(tree, f"Fable's function {name} is not supported, since {REFUSED[name]}.")
        if function := FUNCTIONS.get(name):
            self._check_count(tree, name, len(terms), function.least, function.most)
            for term, convert in zip(terms, function.conversions_for(len(terms)), strict=True):
                if convert is as_list and term.source in self.addresses and not name.endswith("TOARRAY"):
                    self.lists.append(self.addresses[term.source].path)
            return _calling(name, function, terms)
        if name not in _CHOOSING:
            near = difflib.get_close_matches(name, [*FUNCTIONS, *_CHOOSING], 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise self._refusal(tree, f"There is no function {quoted(name)}.{hint}")
        build, least, most = _CHOOSING[name]
        self._check_count(tree, name, len(terms), least, most)
        self.kind = "choice" if name != "LOOKUP" or terms[2:] else self.kind
        if name == "IF":
            sign = COMPARISONS[self._one_of(tree, terms[1], COMPARISONS, "The second argument of IF")]
            return build(Term(logic.comparison(terms[0], sign, terms[2]), name), *terms[3:])
        if name == "LOOKUP":
            subject = "The first argument of LOOKUP names a table of Lookups. It"
            table = self._one_of(tree, terms[0], self.lookups, subject)
            return build(table, self.lookups[table], *terms[1:])
        return build(*terms)

    def _check_count(self, tree: Tree[Token], name: str, count: int, least: int, most: int | None) -> None:
        if count < least or (most is not None and count > most):
            wanted = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
            example = ' Write IF(a, ">", b, one, other), or a > b ? one :: other.' if name == "IF" else ""
            plural = "" if (most or least) == 1 else "s"
            raise self._refusal(tree, f"{name} takes {wanted} argument{plural}, and has {count}.{example}")

    def _one_of(self, tree: Tree[Token], term: Term, known: Collection[str], subject: str) -> str:
        if not isinstance(term.constant, str) or term.constant not in known:
            choices = ", ".join(map(quoted, list(known)[:20])) or "none, since the mapping has none"
            raise self._refusal(tree, f"{subject} is {term.source}, and may be {choices}.")
        return term.constant

    def _refusal(self, tree: Tree[Token], cause: str) -> BadMapping:
        return refusal(self.text, tree.meta.start_pos, cause)


def _name(tree: Tree[Token]) -> str:
    return str(tree.children[0]).strip("{}").strip()


def _as_number(term: Term) -> Callable[[Record, Notes], Decimal]:
    evaluate, source, constant = term
    if isinstance(constant, Decimal):
        return lambda row, notes: constant
    return lambda row, notes: as_number(evaluate(row, notes), source, notes)


def _value_at(address: Address, name: str, is_alone: bool) -> Evaluate:
    """A cell that `is_alone` in its formula is passed on as it is, since its column's type tells what NULL means."""

    def evaluate(row: Record, notes: Notes) -> object:
        value = address.read(row)
        if type(value) is str and (mark := value.strip()) in notes.null_marks and not is_alone:
            if mark in null_marks(notes.format, in_text=True):
                return None
            if mark in null_marks(notes.format):
                notes.warn(Code.NULL_TEXT, f"{name} is the word {NULL_WORD}. If that means no value, set NullValues.")
        elif value is None and address.runs_into_a_value(row):
            notes.warn(Code.UNEXPECTED_SHAPE, f"{name} reads within a value that is no object.")
        elif value is None and address.is_absent(row):
            notes.absent = notes.absent or name
        return value

    return evaluate


def _of_each(read: Evaluate, paths: Sequence[Path]) -> Evaluate:
    """`Record.lines[].amount` lists that member of every item. An item that lacks it gives null."""

    def evaluate(row: Record, notes: Notes) -> object:
        values = [read(row, notes)]
        for path in paths:
            lists = (value if isinstance(value, list) else [value] for value in values if value not in (None, ""))
            items = [item for items in lists for item in items]
            if path and items and all(Address(path, "").is_absent(item) for item in items if isinstance(item, dict)):
                notes.absent = notes.absent or ".".join(map(str, path))
            values = [follow(item, path) for item in items]
        return values

    return evaluate


def _calling(name: str, function: Function, terms: Sequence[Term]) -> Evaluate:
    compute, conversions = function.compute, function.conversions_for(len(terms))
    arguments = [(term.evaluate, term.source, convert) for term, convert in zip(terms, conversions, strict=True)]

    def evaluate(row: Record, notes: Notes) -> object:
        given: list[object] = [notes] if function.takes_notes else []
        for argument, source, convert in arguments:
            if type(value := argument(row, notes)) is str:
                spend(notes, len(value))
            elif type(value) is not Decimal:
                spend_on_members(notes, value)
            given.append(convert(value, source, notes) if convert else value)
        try:
            return compute(*given)
        except (ArithmeticError, ValueError) as error:
            listed = ", ".join(shown(str(value)) for value in given[function.takes_notes :][:7])
            raise fault(f"{name} of {listed} has no result. {cause_of(error)}") from None

    return evaluate
