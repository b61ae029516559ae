"""A mapping's layers, implicit, explicit and user, and the rules that they resolve to."""

import copy
import difflib
import inspect
import re
from collections import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from app.mapping.addresses import HEADERS, ITEM, UNIQUENESS, Address, Path, address_below, output_path, write
from app.mapping.conditions import Condition, parse_conditions
from app.mapping.errors import BadMapping
from app.mapping.original.javascript import in_key_order, right_text
from app.mapping.original.solvers import Solver, parse_solvers
from app.mapping.tags import Data, Operand, Rounded
from app.mapping.templates import Template, column_template, parse_template
from app.records.fields import is_plain_word, plain_name
from app.records.jsonio import Record
from app.records.problems import quoted, storable

Hook = Callable[[dict[str, Any]], object]

_KEYS = (
    "Entity",
    "GUIDTemplate",
    "GUIDName",
    "Mappings",
    "Solvers",
    "MultipleGUIDUniqueness",
    "ManyfestAddresses",
    "Each",
    "Where",
    "DeleteWhen",
    "Within",
    "Version",
    "OmitMissing",
)
_READS_THE_ROW = re.compile(r"""\{~|[{,] ?['"](Record|Item|Headers)\.""")  # It finds a tag or a condition.


class Field(NamedTuple):
    name: str
    path: Path
    template: Template
    holds_guid: bool


class Need(NamedTuple):
    """A column that a mapping reads. Any of `names` will do."""

    names: tuple[str, ...]
    has_default: bool = False


@dataclass(frozen=True, slots=True)
class Rules:
    entity: str
    guid_name: str
    guid: Template
    fields: tuple[Field, ...]
    solvers: tuple[Solver, ...]
    is_multiple: bool
    each: Address | None
    where: tuple[Condition, ...]
    delete_when: tuple[Condition, ...]
    within: Field | None
    version: Template | None
    omits_missing: bool

    @property
    def needed_templates(self) -> list[Template]:
        """Every row is expected to have the addresses that these templates read."""
        fields = () if self.omits_missing else (field.template for field in self.fields)
        return [self.guid, *fields, *([self.version] if self.version else ())]

    def needs(self, *, with_conditions: bool = False, optional_too: bool = False) -> list[Need]:
        """The optional ones are those that OmitMissing lets a row lack."""
        addresses = [condition.address for condition in (*self.where, *self.delete_when) if with_conditions]
        addresses += [self.each] if self.each and (optional_too or not self.omits_missing) else []
        templates = [*self.needed_templates, *(field.template for field in self.fields if optional_too)]
        needs = [Need(address.columns) for address in addresses if address.columns[0] not in (ITEM, HEADERS)]
        return needs + _needs(templates, self.solvers)

    def columns(self) -> list[str]:
        """List every column that the rules read, including those that a row may lack."""
        names = (name for need in self.needs(with_conditions=True, optional_too=True) for name in need.names)
        return [name for name in dict.fromkeys(names) if not name.startswith((ITEM, HEADERS))]

    def header_names(self) -> frozenset[str]:
        templates = (*self.needed_templates, *(field.template for field in self.fields))
        addresses = [tag.operand.address for template in templates for tag in template.tags]
        addresses += (condition.address for condition in (*self.where, *self.delete_when))
        return frozenset(str(path[1]) for address in addresses if (path := address.path)[1:] and path[0] == HEADERS)


@dataclass(frozen=True, slots=True, eq=False)
class Mapping:
    """The explicit and user layers, which `compile_mapping` has checked."""

    _layers: Record
    _templates: abc.Mapping[str, Template]
    _before: Hook | None
    _after: Hook | None
    columns: tuple[str, ...]
    header_names: frozenset[str]

    @property
    def entity(self) -> str | None:
        """The entity is None where the implicit layer is left to name it."""
        return self._layers.get("Entity")

    @property
    def is_selective(self) -> bool:
        return self._layers.get("Where") is not None

    def without(self, *keys: str) -> "Mapping":
        return replace(self, _layers={key: value for key, value in self._layers.items() if key not in keys})

    def resolve(self, name: str, entity: str, columns: Sequence[str]) -> tuple[Rules, bool]:
        """Return the rules for an input with these columns, and whether its fields are the implicit ones."""
        fields = in_key_order({column: f"{{~Data:Record.{column}~}}" for column in columns})
        templates = {text: column_template("", column) for column, text in fields.items()}
        guid = ""
        if (first := next(iter(fields), None)) is not None:
            guid = f"GUID-{name}-{fields[first]}"
            templates[guid] = column_template(f"GUID-{name}-", first)
        layers = _hooked(self._before, self._layers, "before")
        merged = {"Entity": entity, "GUIDTemplate": guid, "Mappings": fields} | layers
        merged.setdefault("GUIDName", f"GUID{merged['Entity']}")
        resolved = _hooked(self._after, merged, "after")
        return _rules(resolved, templates | dict(self._templates)), "Mappings" not in layers


def compile_mapping(
    explicit: object,
    user: abc.Mapping[str, object] | None = None,
    *,
    before: Hook | None = None,
    after: Hook | None = None,
) -> Mapping:
    """A hook may change the dict that it is given, or return another. Null in `user` means not given."""
    if not isinstance(explicit, dict):
        raise BadMapping("A mapping is a JSON object with keys such as Entity, GUIDTemplate and Mappings.")
    _refuse_misspellings(explicit)  # This comes first, since the user's layer may supply the key that was meant.
    layers = _checked(explicit | {key: value for key, value in (user or {}).items() if value is not None})
    templates: dict[str, Template] = {}
    rules = _rules({"Entity": "Records", "GUIDTemplate": "", "Mappings": {}} | layers, templates)
    return Mapping(layers, templates, before, after, tuple(rules.columns()), rules.header_names())


def _needs(templates: Sequence[Template], solvers: Sequence[Solver]) -> list[Need]:
    needs = []
    supplied = {UNIQUENESS, ITEM, HEADERS}
    for solver in solvers:
        if isinstance(solver.source, Address) and not supplied & set(solver.source.columns):
            needs.append(Need(solver.source.columns))
        if solver.sets_column:
            supplied.add(solver.target)
    for tag in (tag for template in templates for tag in template.tags):
        names = tag.operand.address.columns
        if isinstance(tag, Data) and tag.name_with_colon:
            needs.append(Need((tag.name_with_colon, *names), has_default=True))
        else:
            needs.append(Need(names, has_default=isinstance(tag, Data) and bool(tag.default)))
        if isinstance(tag, Rounded) and isinstance(tag.places, Operand):
            needs.append(Need(tag.places.address.columns))
    return [need for need in dict.fromkeys(needs) if not supplied & set(need.names)]


def _hooked(hook: Hook | None, configuration: Record, moment: str) -> Record:
    if hook is None:
        return configuration
    given = copy.deepcopy(configuration)
    try:
        returned = hook(given)
    except Exception as error:
        raise BadMapping(f"The mapping's {moment} hook failed: {type(error).__name__}: {error}") from error
    if inspect.iscoroutine(returned):
        returned.close()
        raise BadMapping(f"The mapping's {moment} hook is async, and would never run. Make it a plain function.")
    return _checked(returned if isinstance(returned, dict) else given)


def _checked(configuration: Record) -> Record:
    """Return the known keys, in a copy that shares nothing with the caller's."""
    if configuration.get("GUIDStrategy") is not None:
        raise BadMapping("GUIDStrategy is not supported, and ignoring it would change the GUIDs. Use GUIDTemplate.")
    _refuse_misspellings(configuration)
    kept = {key: configuration[key] for key in _KEYS if key in configuration}
    kept |= {key: copy.deepcopy(kept[key]) for key in kept.keys() & {"Where", "DeleteWhen"}}
    for key in kept.keys() & {"Entity", "GUIDName"}:
        if not _text(kept[key], key).strip():
            raise BadMapping(f"{key} is empty. Give a name, or leave the key out.")
    if "GUIDTemplate" in kept:
        _text(kept["GUIDTemplate"], "GUIDTemplate")
    if not isinstance(fields := kept.get("Mappings", {}), dict):
        raise BadMapping("Mappings must be an object of field names and templates.")
    if "Mappings" in kept:
        kept["Mappings"] = {_text(name, "A name in Mappings"): _template_text(name, fields[name]) for name in fields}
    solvers = kept.get("Solvers") or []
    parse_solvers(solvers)
    kept["Solvers"] = [_text(solver, "Solvers") for solver in solvers]
    for key in kept.keys() & {"MultipleGUIDUniqueness", "ManyfestAddresses", "OmitMissing"}:
        if kept[key] not in (True, False, None):
            raise BadMapping(f"{key} must be true or false.")
    return kept


def _refuse_misspellings(configuration: Record) -> None:
    """Files of meadow-integration have keys of their own, such as `_comment` or a `version`, which are passed over."""
    absent = {key.lower(): key for key in _KEYS if key not in configuration} | {"deleteif": "DeleteWhen"}
    for key in (key for key in configuration if key not in (*_KEYS, "GUIDStrategy")):
        if (name := plain_name(str(key))).startswith(("_", "$", "comment", "desc")):
            continue
        reads_the_row = _READS_THE_ROW.search(str(configuration[key]))
        near = [absent[close] for close in difflib.get_close_matches(name, absent, 1, 0.5 if reads_the_row else 0.8)]
        if reads_the_row or near not in ([], ["Version"]):
            remedy = f"Did you mean {near[0]}?" if near else f"Its keys are {', '.join(_KEYS)}."
            raise BadMapping(f"A mapping has no key {quoted(storable(str(key)))}. {remedy} A note's key starts with _.")


def _text(value: object, key: str) -> str:
    if not isinstance(value, str):
        raise BadMapping(f"{key} must be text.")
    if storable(value) != value:
        raise BadMapping(f"{key} holds a NUL or half of a surrogate pair. Remove it.")
    return value


def _template_text(name: str, value: object) -> str:
    is_constant = isinstance(value, int | float | Decimal)
    return right_text(value) if is_constant else _text(value, f"The template of {quoted(name)} in Mappings")


def _rules(configuration: Record, templates: dict[str, Template]) -> Rules:
    """`templates` caches compiled templates by their text, and gains those that it lacks."""
    each = _each(configuration)

    def compiled(key: str, text: str) -> Template:
        try:
            if text not in templates:
                templates[text] = parse_template(text, has_item=each is not None)
        except BadMapping as refusal:
            raise BadMapping(f"In {key}: {refusal}") from None
        return templates[text]

    if absent := {"Entity", "GUIDTemplate", "Mappings"} - configuration.keys():
        raise BadMapping(f"The mapping's after hook removed {min(absent)}.")
    guid_name = configuration.get("GUIDName", f"GUID{configuration['Entity']}")
    guid = compiled("GUIDTemplate", configuration["GUIDTemplate"])
    fields = []
    outline: Record = {guid_name: "text"}
    for name, text in in_key_order(configuration["Mappings"]).items():
        template = compiled(f"the field {quoted(name)}", text)
        path = output_path(name) if configuration.get("ManyfestAddresses") else (name,)
        if not write(outline, path, "text"):
            raise BadMapping(f"The field {quoted(name)} needs another shape than an earlier field gave. Rename one.")
        if path == (guid_name,):
            guid = template
        else:
            fields.append(Field(name, path, template, holds_guid(name)))
    solvers = parse_solvers(configuration.get("Solvers", []))
    # Files of meadow-integration may have a Version of their own, such as 2 or "1.0", which is no template.
    version = compiled("Version", text) if isinstance(text := configuration.get("Version"), str) else None
    if version and not version.tags and re.match(r"(Record|Item|Headers)\.|\{", version.literals[0]):
        raise BadMapping("Version is a template, such as {~D:Record.updated_at~}.")
    version = version if version and version.tags else None
    return Rules(
        configuration["Entity"],
        guid_name,
        guid,
        tuple(fields),
        solvers,
        bool(configuration.get("MultipleGUIDUniqueness")),
        each,
        parse_conditions("Where", configuration.get("Where"), has_item=each is not None),
        parse_conditions("DeleteWhen", configuration.get("DeleteWhen"), has_item=each is not None),
        _within(configuration.get("Within"), each, fields, version),
        version,
        bool(configuration.get("OmitMissing")),
    )


def _within(name: object, each: Address | None, fields: Sequence[Field], version: Template | None) -> Field | None:
    if name is None:
        return None
    if each is None:
        raise BadMapping("Within goes with Each, which names the list of children.")
    if (field := next((field for field in fields if field.name == name), None)) is None:
        raise BadMapping("Within names the field of Mappings that refers to the parent, such as GUIDOrder.")
    if field.template.reads(ITEM) or (version and version.reads(ITEM)):
        raise BadMapping(f"With Within, {field.name} and Version cannot read Item, since an empty list has none.")
    return field


def _each(configuration: Record) -> Address | None:
    if configuration.get("Each") is None:
        return None
    if configuration.get("MultipleGUIDUniqueness"):
        raise BadMapping("Each and MultipleGUIDUniqueness both make several records of a row. Keep one.")
    if (address := address_below("Record", _text(configuration["Each"], "Each"))) is None:
        raise BadMapping("Each is the address of a list, such as Record.line_items.")
    return address


def holds_guid(name: str) -> bool:
    is_redirect = name.startswith("_Dest_") and "GUID" in name
    return is_redirect or (name.startswith(("GUID", "_GUID")) and not is_plain_word(name))
