"""`./run docs` writes the manual's tables of options and codes, from the docstrings of their fields."""

import ast
import inspect
import re
from itertools import pairwise

from pydantic import BaseModel, SecretStr

from app.clone.config import SyncOptions, TableOptions
from app.meadow.config import MeadowSettings
from app.records import options
from app.records.codes import Code
from app.records.limits import Limits
from app.settings import loading, model
from tests.lab.bridge import ROOT

# Each table has its classes, and the start of their places in the configuration, where variables can set them.
TABLES = {
    "Settings": ([model.Settings], ""),
    "MeadowSettings": ([MeadowSettings], "Meadow."),
    "AdapterOptions": ([options.AdapterOptions], None),
    "ValueOptions": ([options._ValueOptions], None),
    "FeedKeys": ([model.FeedKeys], None),
    "Limits": ([Limits], None),
    "SyncOptions": ([TableOptions, SyncOptions], None),
}
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def docstrings(owner):
    """The docstring of each of a class's own members, or None."""
    body = [*ast.parse(inspect.getsource(owner)).body[0].body, None]
    return {
        (member.target if isinstance(member, ast.AnnAssign) else member.targets[0]).id: (
            after.value.value.removesuffix(".") if isinstance(after, ast.Expr) else None
        )
        for member, after in pairwise(body)
        if isinstance(member, ast.Assign | ast.AnnAssign)
    }


def _default(value):
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    if value in (None, (), [], {}) or isinstance(value, BaseModel):
        return ""
    return (
        f"`{value}`"
        if isinstance(value, str)
        else f"{value:,}"
        if type(value) is int and value > 9999
        else str(value).lower()
    )


def _table(name):
    if name not in TABLES:
        meanings = docstrings(Code)
        rows = [(f"`{code}`", meanings[code.name], code.remedy) for code in Code if code.code_class == name]
        return [("Code", "Means", "Remedy"), *rows]
    (classes, start), rows = TABLES[name], [("Key", "Default", "Meaning")]
    variables = {place: f". The variable is `BRIDGE_{key.upper()}`" for key, place in loading._PLACES.items()}
    for owner in classes:
        for field, text in (pair for pair in docstrings(owner).items() if pair[1]):
            info = owner.model_fields[field]
            rows.append((f"`{info.alias}`", _default(info.default), text + variables.get(f"{start}{info.alias}", "")))
    return rows


def with_tables(page):
    def written(found):
        header, *rows = (f"| {' | '.join(row)} |\n" for row in _table(found[2]))
        return "".join([found[1], header, "|---|---|---|\n", *rows, found[3]])

    return _GENERATED.sub(written, page)


if __name__ == "__main__":
    for path in (ROOT / "docs").rglob("*.md"):
        path.write_text(with_tables(path.read_text()))
