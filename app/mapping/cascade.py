"""A mapping's layers, implicit, explicit and user, and the checks of their keys."""

import copy
import difflib
import inspect
import re
from collections import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import msgspec

from app.files.sources import Format
from app.mapping.errors import BadMapping
from app.mapping.formulas.compiler import Compiler
from app.mapping.original.javascript import in_key_order, right_text
from app.mapping.rules import Rules, compiler_for, is_formula, rules_of
from app.mapping.templates import Template, column_template
from app.records.fields import plain_name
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
    "Lookups",
    "Formats",
    "From",
    "ReadWith",
)
_READS_THE_ROW = re.compile(r"""\{~|[{,] ?['"](Record|Item|Headers)\.""")  # It finds a tag or a condition.


class _FileOptions(msgspec.Struct, forbid_unknown_fields=True):
    format: Format | None = None
    charset: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    row_path: str | None = None
    widths: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Mapping:
    """The explicit and user layers, which `compile_mapping` has checked."""

    _layers: Record
    _templates: abc.Mapping[str, Template]
    _compiler: Compiler
    _rules: Rules | None  # It is set if the rules are the same for every input.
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

    @property
    def source_pattern(self) -> str | None:
        return self._layers.get("From")

    @property
    def file_options(self) -> Record:
        return dict(self._layers.get("ReadWith", {}))

    @property
    def as_given(self) -> Record:
        return {key: value for key, value in self._layers.items() if value != []}

    def without(self, *keys: str) -> "Mapping":
        return replace(
            self, _layers={key: value for key, value in self._layers.items() if key not in keys}, _rules=None
        )

    def resolve(self, name: str, entity: str, columns: Sequence[str]) -> tuple[Rules, bool]:
        """Return the rules for an input with these columns, and whether its fields are the implicit ones."""
        if self._rules:
            return self._rules, False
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
        # A hook may change the Lookups, or add Each, and the formulas depend on both.
        compiler = compiler_for(resolved) if self._before or self._after else self._compiler
        return rules_of(resolved, templates | dict(self._templates), compiler), "Mappings" not in layers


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
    compiler = compiler_for(layers)
    rules = rules_of({"Entity": "Records", "GUIDTemplate": "", "Mappings": {}} | layers, templates, compiler)
    if "ReadWith" in layers and "From" not in layers:
        raise BadMapping("ReadWith goes with From. For a single file, give its options as flags or parameters.")
    if "From" in layers and not ("Entity" in layers and rules.guid.reads):
        raise BadMapping("With From, give Entity and GUIDTemplate, so that neither depends on the name of a file.")
    is_whole = layers.keys() >= {"Entity", "GUIDTemplate", "Mappings"} and not (before or after)
    return Mapping(
        layers,
        templates,
        compiler,
        rules if is_whole else None,
        before,
        after,
        tuple(rules.columns),
        rules.header_names,
    )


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
    kept |= {key: copy.deepcopy(kept[key]) for key in kept.keys() & {"Where", "DeleteWhen", "Version"}}
    for key in kept.keys() & {"Entity", "GUIDName", "From"}:
        if not _text(kept[key], key).strip():
            raise BadMapping(f"{key} is empty. Give a name, or leave the key out.")
    if "GUIDTemplate" in kept:
        kept["GUIDTemplate"] = _text_or_formula(kept["GUIDTemplate"], "GUIDTemplate")
    if kept.get("Each") is not None:
        kept["Each"] = _text_or_formula(kept["Each"], "Each")
    if "ReadWith" in kept:
        kept["ReadWith"] = file_options(kept["ReadWith"])
    if "Lookups" in kept:
        kept["Lookups"] = _lookups(kept["Lookups"])
    if not isinstance(fields := kept.get("Mappings", {}), dict):
        raise BadMapping("Mappings must be an object of field names and templates.")
    if "Mappings" in kept:
        kept["Mappings"] = {_text(name, "A name in Mappings"): _template_text(name, fields[name]) for name in fields}
    if not isinstance(solvers := kept.get("Solvers") or [], list):
        raise BadMapping("Solvers must be a list of texts.")
    kept["Solvers"] = [_text(solver, "Each of Solvers") for solver in solvers]
    for key in kept.keys() & {"MultipleGUIDUniqueness", "ManyfestAddresses", "OmitMissing"}:
        if kept[key] not in (True, False, None):
            raise BadMapping(f"{key} must be true or false.")
    return kept


def _refuse_misspellings(configuration: Record) -> None:
    """Files of meadow-integration have keys of their own, such as `_comment` or a `version`, which are passed over."""
    absent = {key.lower(): key for key in _KEYS if key not in configuration} | {"deleteif": "DeleteWhen"}
    absent |= {"fields": "Mappings", "filter": "Where"} | dict.fromkeys(("widths", "rowpath", "row_path"), "ReadWith")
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


def _text_or_formula(value: object, key: str) -> str | dict[str, str]:
    if isinstance(value, dict) and not is_formula(value):
        raise BadMapping(f'{key} must be text, or {{"Formula": "..."}}.')
    return dict(value) if is_formula(value) else _text(value, key)


def _template_text(name: str, value: object) -> str | dict[str, str]:
    is_constant = isinstance(value, int | float | Decimal)
    return right_text(value) if is_constant else _text_or_formula(value, f"The template of {quoted(name)} in Mappings")


def file_options(given: object) -> Record:
    try:
        options = msgspec.convert(given, _FileOptions)
    except msgspec.ValidationError as invalid:
        raise BadMapping(f"ReadWith takes {', '.join(_FileOptions.__struct_fields__)}: {invalid}.") from None
    return {name: value for name, value in msgspec.structs.asdict(options).items() if value is not None}


def _lookups(given: object) -> dict[str, Record]:
    """A path has been replaced by its table when the file that names it was read. No request can name one."""
    if not isinstance(given, dict) or not all(isinstance(table, dict) for table in given.values()):
        remedy = "Only a configuration or mapping file may give the path of a file in place of a table."
        raise BadMapping(f'Lookups is an object of tables, such as {{"tier": {{"G": "gold"}}}}. {remedy}')
    return {name: dict(table) for name, table in given.items()}
