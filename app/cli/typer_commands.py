"""Lets a command be async, and take a set of flags as one dataclass. Typer does neither."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any


def for_typer(command: Callable[..., Any]) -> Callable[..., None]:
    """Typer sees the fields of a dataclass in place of the parameter that has it as its type."""
    flags, flag_sets = list[inspect.Parameter](), dict[str, Any]()
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            flag_sets[name] = parameter.annotation
            flags += inspect.signature(flag_sets[name]).parameters.values()
        else:
            flags.append(parameter)

    @wraps(command)
    def call(**given: Any) -> None:
        for name, flag_set in flag_sets.items():
            given[name] = flag_set(**{field.name: given.pop(field.name) for field in fields(flag_set)})
        if inspect.iscoroutine(result := command(**given)):
            asyncio.run(result)

    call.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    return call
