"""What a mapping's layers resolve to: its compiled templates, formulas and conditions."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard

from app.mapping.addresses import HEADERS, ITEM, UNIQUENESS, Path, Read, output_path, record_address, write
from app.mapping.conditions import Condition, parse_conditions
from app.mapping.errors import BadMapping
from app.mapping.formats import parse_formats
from app.mapping.formulas.compiler import Compiler
from app.mapping.formulas.formula import Formula
from app.mapping.formulas.logic import Term
from app.mapping.original.javascript import in_key_order
from app.mapping.solvers import Solver, parse_solvers
from app.mapping.tags import Data, Operand, Rounded
from app.mapping.templates import Template, parse_template
from app.records.fields import is_plain_word
from app.records.jsonio import Record
from app.records.options import ColumnFormat
from app.records.problems import quoted

Rule = Template | Formula


class Field(NamedTuple):
    name: str
    path: Path
    rule: Rule
    holds_guid: bool


class Need(NamedTuple):
    """A column that a mapping reads. Any of `names` will do."""

    names: tuple[str, ...]
    has_default: bool = False


@dataclass(frozen=True)
class Rules:
    entity: str
    guid_name: str
    guid: Rule
    fields: tuple[Field, ...]
    solvers: tuple[Solver, ...]
    is_multiple: bool
    each: Formula | None
    where: tuple[Condition, ...]
    delete_when: tuple[Condition, ...]
    within: Field | None
    version: Rule | None
    ties: tuple[Rule, ...]  # These are the further parts of the version.
    omits_missing: bool
    formats: dict[str, ColumnFormat]

    @property
    def needed(self) -> list[Rule]:
        """Every row is expected to have the addresses that these read."""
        fields = () if self.omits_missing else (field.rule for field in self.fields)
        return [self.guid, *fields, *([self.version] if self.version else ())]

    def needs(self, *, of_a_table: bool = False, optional_too: bool = False) -> list[Need]:
        """The optional ones are those that OmitMissing lets a row lack."""
        formulas = [condition.formula for condition in (*self.where, *self.delete_when) if of_a_table]
        formulas += [self.each] if self.each and (optional_too or not self.omits_missing) else []
        needs, supplied = list[Need](), {UNIQUENESS, ITEM, HEADERS}
        for formula in formulas:
            needs += (need for need in _formula_needs(formula, of_a_table) if need.names[0] not in (ITEM, HEADERS))
        for solver in self.solvers:
            needs += (need for need in _formula_needs(solver.formula, of_a_table) if supplied.isdisjoint(need.names))
            supplied.update([solver.target] if solver.sets_column else ())
        for rule in (*self.needed, *(field.rule for field in self.fields if optional_too)):
            own = _template_needs(rule) if isinstance(rule, Template) else _formula_needs(rule, of_a_table)
            needs += (need for need in own if supplied.isdisjoint(need.names))
        return list(dict.fromkeys(needs))

    @cached_property
    def usual_needs(self) -> list[Need]:
        return self.needs()

    @cached_property
    def columns(self) -> list[str]:
        """List every column that the rules read, including those that a row may lack."""
        names = (name for need in self.needs(of_a_table=True, optional_too=True) for name in need.names)
        return [name for name in dict.fromkeys(names) if not name.startswith((ITEM, HEADERS))]

    def paths(self) -> list[Path]:
        """List the path of every address that the rules read."""
        return [read.address.path for reader in self._readers() for read in reader.reads]

    def list_paths(self) -> list[Path]:
        """List the paths at which the rules expect a list, the shortest first."""
        paths = [read.address.path for read in self.each.reads] if self.each and self.each.kind == "name" else []
        paths += (path for reader in self._readers() if isinstance(reader, Formula) for path in reader.lists)
        for path in self.paths():
            paths += (path[:at] for at, step in enumerate(path) if at and (isinstance(step, int) or step == "length"))
        return sorted(dict.fromkeys(paths), key=len)

    def _readers(self) -> Iterator[Rule]:
        yield from (*self.needed, *self.ties, *(field.rule for field in self.fields))
        yield from (part.formula for parts in (self.where, self.delete_when, self.solvers) for part in parts)
        yield from [self.each] if self.each else ()

    @cached_property
    def header_names(self) -> frozenset[str]:
        return frozenset(str(path[1]) for path in self.paths() if path[1:] and path[0] == HEADERS)


def _formula_needs(formula: Formula, of_a_table: bool) -> Iterator[Need]:
    """COALESCE stands in for an empty cell, and not for a column that a table has lost."""
    return (Need(read.address.columns, read.has_default and not of_a_table) for read in formula.reads)


def _template_needs(template: Template) -> Iterator[Need]:
    for tag, (address, has_default) in zip(template.tags, template.reads, strict=True):
        if isinstance(tag, Data) and tag.name_with_colon:
            yield Need((tag.name_with_colon, *address.columns), has_default=True)
        else:
            yield Need(address.columns, has_default)
        if isinstance(tag, Rounded) and isinstance(tag.places, Operand):
            yield Need(tag.places.address.columns)


def compiler_for(configuration: Record) -> Compiler:
    return Compiler(configuration.get("Lookups") or {}, has_item=configuration.get("Each") is not None)


@contextmanager
def _in(place: str) -> Iterator[None]:
    try:
        yield
    except BadMapping as refusal:
        raise BadMapping(f"In {place}: {refusal}") from None


def rules_of(configuration: Record, templates: dict[str, Template], compiler: Compiler) -> Rules:
    """`templates` caches compiled templates by their text, and gains those that it lacks."""
    omits_missing = bool(configuration.get("OmitMissing"))

    def compiled(place: str, given: str | dict[str, str], *, may_omit: bool = False) -> Rule:
        with _in(place):
            if isinstance(given, dict):
                return replace(compiler.formula(given["Formula"]), may_omit=may_omit)
            if given not in templates:
                templates[given] = parse_template(given, has_item=compiler.has_item)
        return templates[given]

    def conditions(key: str) -> tuple[Condition, ...]:
        with _in(key):
            return parse_conditions(key, configuration.get(key), compiler)

    if absent := {"Entity", "GUIDTemplate", "Mappings"} - configuration.keys():
        raise BadMapping(f"The mapping's after hook removed {min(absent)}.")
    each = _each(configuration, compiler)
    guid_name = configuration.get("GUIDName", f"GUID{configuration['Entity']}")
    guid = compiled("GUIDTemplate", configuration["GUIDTemplate"])
    fields = []
    outline: Record = {guid_name: "text"}
    for name, given in in_key_order(configuration["Mappings"]).items():
        rule = compiled(f"the field {quoted(name)}", given, may_omit=omits_missing)
        path = output_path(name) if configuration.get("ManyfestAddresses") else (name,)
        if not write(outline, path, "text"):
            raise BadMapping(f"The field {quoted(name)} needs another shape than an earlier field gave. Rename one.")
        if path == (guid_name,):
            guid = rule
        else:
            fields.append(Field(name, path, rule, holds_guid(name)))
    with _in("Solvers"):
        solvers = parse_solvers(configuration.get("Solvers", []), compiler, may_omit=omits_missing)
    # Files of meadow-integration may have a Version of their own, such as 2 or "1.0", which reads nothing.
    stated: Any = configuration.get("Version")
    given, *further = stated if isinstance(stated, list) and stated else [stated]
    version = compiled("Version", given, may_omit=True) if isinstance(given, str) or is_formula(given) else None
    if version and not version.reads and re.match(r"(Record|Item|Headers)\.|\{", str(given)):
        raise BadMapping("Version is a template, such as {~D:Record.updated_at~}, or a formula that reads the row.")
    version = version if version and version.reads else None
    if version and not all(isinstance(part, str) or is_formula(part) for part in further):
        raise BadMapping("Each part of Version is a template or a formula.")
    ties = tuple(compiled("Version", part, may_omit=True) for part in further if version)
    return Rules(
        configuration["Entity"],
        guid_name,
        guid,
        tuple(fields),
        solvers,
        bool(configuration.get("MultipleGUIDUniqueness")),
        each,
        conditions("Where"),
        conditions("DeleteWhen"),
        _within(configuration.get("Within"), each, fields, version),
        version,
        ties,
        omits_missing,
        parse_formats(configuration.get("Formats"), {field.name for field in fields}),
    )


def is_formula(given: object) -> TypeGuard[dict[str, str]]:
    return isinstance(given, dict) and given.keys() == {"Formula"} and isinstance(given["Formula"], str)


def reads_item(rule: Rule | None) -> bool:
    return rule is not None and any(ITEM in read.address.columns for read in rule.reads)


def _within(name: object, each: Formula | None, fields: Sequence[Field], version: Rule | None) -> Field | None:
    if name is None:
        return None
    if each is None:
        raise BadMapping("Within goes with Each, which names the list of children.")
    if (field := next((field for field in fields if field.name == name), None)) is None:
        raise BadMapping("Within names the field of Mappings that refers to the parent, such as GUIDOrder.")
    if reads_item(field.rule) or reads_item(version):
        raise BadMapping(f"With Within, {field.name} and Version cannot read Item, since an empty list has none.")
    return field


def _each(configuration: Record, compiler: Compiler) -> Formula | None:
    if (given := configuration.get("Each")) is None:
        return None
    if configuration.get("MultipleGUIDUniqueness"):
        raise BadMapping("Each and MultipleGUIDUniqueness both make several records of a row. Keep one.")
    if is_formula(given):
        with _in("Each"):
            return compiler.formula(given["Formula"], may_read_item=False)
    if (address := record_address(given)) is None:
        raise BadMapping('Each is the address of a list, such as Record.line_items, or {"Formula": "..."}.')
    return Formula(Term(lambda row, notes: address.read(row), address.name), (Read(address),), "name")


def holds_guid(name: str) -> bool:
    is_redirect = name.startswith("_Dest_") and "GUID" in name
    return is_redirect or (name.startswith(("GUID", "_GUID")) and not is_plain_word(name))
