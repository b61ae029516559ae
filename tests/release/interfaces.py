"""What the importable `app` offers to other programs, one fact a line.

To pin a release, run this file with that release's checkout as PYTHONPATH, and keep the output as
`interfaces-<commit>.txt`.
"""

import asyncio
import dataclasses
import importlib
import inspect
import json
import os
import pkgutil
import re
import tempfile
import typing
from pathlib import Path
from unittest import mock

import httpx
import typer
from pydantic.json_schema import GenerateJsonSchema

import app
from app.adapter import IntegrationAdapter
from app.cli import commands
from app.main import create_app, open_bridge
from app.settings import BadSetting, Settings, load_settings

_CONSTRAINTS = ("minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "maxItems", "pattern")
_PLAIN = (type(None), bool, int, float, str, tuple)


def facts():
    """A fact that ends in `is required` or holds `is limited` restricts callers. All others are offers."""
    return sorted({*_routes(), *_settings(), *_variables(), *_flags(), *_python()})


def _schema(subject, schema, definitions, *, is_input):
    """The fields, types, choices and defaults in a JSON schema. The names of its models play no part."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | {k: v for k, v in schema.items() if k != "$ref"}
    yield f"{subject} exists"
    if schema.get("type") == "array" and is_input and "items" in schema and subject.count(" parameter "):
        schema = schema["items"]  # A parameter that may repeat still takes one value.
    if "type" in schema:
        yield f"{subject} may be {schema['type']}"
    for choice in schema.get("enum", ()):
        yield f"{subject} may be {choice!r}"
    if is_input and schema.get("default") not in (None, [], {}) and not isinstance(schema["default"], dict):
        yield f"{subject} defaults to {json.dumps(schema['default'])}"
    for name in _CONSTRAINTS if is_input else ():
        if name in schema:
            yield f"{subject} is limited by {name} {schema[name]!r}"
    parts = [(subject, part) for part in schema.get("anyOf", ())]
    parts += [(f"{subject}.{name}", part) for name, part in schema.get("properties", {}).items()]
    members = [schema.get("items"), schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    parts += [(f"{subject}[]", part) for part in members if isinstance(part, dict)]
    for name, part in parts:
        yield from _schema(name, part, definitions, is_input=is_input)
    for name in schema.get("required", ()) if is_input else ():
        yield f"{subject}.{name} is required"


def _routes():
    service = create_app(Settings())
    client = httpx.AsyncClient(transport=httpx.ASGITransport(service))
    long_ids = asyncio.run(client.get("http://localhost/openapi-long-ids.json"))
    document = long_ids.json() if long_ids.is_success else service.openapi()
    definitions = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield f"{route} exists"
            yield f"{route} has the operationId {operation['operationId']}"
            for parameter in operation.get("parameters", ()):
                subject = f"{route} {parameter['in']} parameter {parameter['name']}"
                yield from _schema(subject, parameter["schema"], definitions, is_input=True)
                if parameter["required"]:
                    yield f"{subject} is required"
            for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
                yield from _schema(f"{route} body {media_type} $", body["schema"], definitions, is_input=True)
            for status, reply in operation["responses"].items():
                for media_type, body in reply.get("content", {}).items():
                    # Every route has the same problem document.
                    subject = f"{route} {status} {media_type} $" if status[0] == "2" else f"{status} {media_type} $"
                    yield from _schema(subject, body.get("schema", {}), definitions, is_input=False)


def _settings():
    class Lenient(GenerateJsonSchema):
        def handle_invalid_for_json_schema(self, schema, error_info):
            return {}  # A hook.

    schema = Settings.model_json_schema(schema_generator=Lenient)
    return _schema("setting $", schema, schema["$defs"], is_input=True)


def _variables():
    """Each variable that the manual names, if loading the settings takes notice of it."""
    manual = (Path(app.__file__).parents[1] / "docs" / "configuration.md").read_text(encoding="utf-8")
    for name in set(re.findall(r"BRIDGE_[A-Z_]+", manual)):
        with mock.patch.dict(os.environ, {name: "7"}, clear=True):
            try:
                if load_settings() == Settings():
                    continue
            except BadSetting as refusal:
                if "no such setting" in str(refusal):
                    continue
        yield f"variable {name} exists"


def _flags():
    for name, command in typer.main.get_command(commands).commands.items():
        yield f"command {name} exists"
        for parameter in command.params:
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                subject = f"command {name} {spelling}"
                yield f"{subject} exists"
                yield f"{subject} takes {'no value' if getattr(parameter, 'is_flag', False) else 'a value'}"
                if parameter.multiple:
                    yield f"{subject} may repeat"
                if parameter.envvar:
                    yield f"{subject} reads {parameter.envvar}"
                yield f"{subject} is required" if parameter.required else f"{subject} defaults to {parameter.default}"


def _python():
    names = [found.name for found in pkgutil.walk_packages(app.__path__, "app.") if not found.name.endswith("__main__")]
    for module in map(importlib.import_module, ["app", *names]):
        for name in getattr(module, "__all__", ()):
            yield from _object(f"{module.__name__}.{name}", getattr(module, name))
    yield from _object("app.main.create_app", create_app)
    yield from _object("app.main.open_bridge", open_bridge)
    with tempfile.TemporaryDirectory() as folder:
        yield from asyncio.run(_instances(Settings(DatabaseURL=f"sqlite:///{folder}/bridge.db")))


async def _instances(settings):
    """What the manual's example reaches, with the attributes that only an instance has."""
    async with open_bridge(settings) as bridge:
        system = bridge.systems["default"]
        adapter = IntegrationAdapter(system, "Author")
        run = await adapter.integrate_records()
    reached = {"system": system, "adapter": adapter, "run": run, "run.counts": run.counts}
    return [f"python {name}.{member} exists" for name, one in reached.items() for member in _public(one)]


def _public(holder):
    return [name for name in dir(holder) if not name.startswith("_")]


def _object(name, value):
    subject = f"python {name}"
    yield f"{subject} exists"
    for choice in typing.get_args(value) if typing.get_origin(value) is typing.Literal else ():
        yield f"{subject} may be {choice!r}"
    if not getattr(value, "__module__", "").startswith("app.") or not callable(value):
        return
    if not inspect.isclass(value):
        yield from _signature(subject, value)
        return
    if inspect.isfunction(value.__init__) or hasattr(value, "__struct_fields__"):
        yield from _signature(subject, value)
    ours = [base for base in value.__mro__ if base.__module__.startswith("app.")]
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    members = {*fields, *getattr(value, "model_fields", ()), *(member for base in ours for member in vars(base))}
    for member in members - {"model_config"}:
        if not member.startswith("_"):
            yield f"{subject}.{member} exists"
            if inspect.isfunction(method := getattr(value, member, None)) or inspect.ismethod(method):
                yield from _signature(f"{subject}.{member}", method)


def _signature(subject, function):
    yield f"{subject} is {'awaited' if inspect.iscoroutinefunction(function) else 'called'}"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        argument = f"{subject}({parameter.name})"
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{subject} takes {parameter.kind.description} arguments"
            continue
        yield f"{argument} exists"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{argument} has position {position}"
        if parameter.default is parameter.empty:
            yield f"{argument} is required"
        elif isinstance(parameter.default, _PLAIN):
            yield f"{argument} defaults to {parameter.default!r}"


def breaks(released, today):
    """Offers that are gone, and new demands on calls that were possible in the release."""

    def restricts(fact):
        return fact.endswith(" is required") or " is limited " in fact

    def concerns_released(fact):
        subject = re.split(" is required| is limited ", fact)[0]
        if " is limited " not in fact:  # A new required part breaks the callers of whatever holds it.
            subject = re.sub(r"\(\w+\)$|\.\w+$| \w+ parameter \S+$| [-\w]+$", "", subject)
        return f"{subject} exists" in released

    released, today = set(released), set(today)
    released |= {fact.replace("by exclusiveMinimum", "by minimum") for fact in released}  # That allows one more value.
    gone = [f"gone: {fact}" for fact in released - today if not restricts(fact)]
    return sorted(gone + [f"new: {fact}" for fact in today - released if restricts(fact) and concerns_released(fact)])


if __name__ == "__main__":
    print("\n".join(facts()))
