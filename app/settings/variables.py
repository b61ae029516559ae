"""`${NAME}` in a setting stands for that environment variable."""

import os
import re
from urllib.parse import quote

_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}?")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_USUAL_NAME = re.compile(r"[A-Z][A-Z0-9_]+(?![a-z0-9A-Z])|[A-Za-z]+_[A-Za-z]|env:")
# Shells, Kubernetes, Windows and templates name a variable so. As a whole value, none is a secret that anyone meant.
_OTHER_FORM = re.compile(r"\$([A-Z][A-Z0-9_]*)|\$\((\w+)\)|%([A-Z][A-Z0-9_]*)%|\{\{[\s.]*([\w.]+)\s*\}\}", re.ASCII)
_UP_TO_LOGIN = re.compile(r"[\w+]+://[^/@]*")
_REMEDY = "Write ${NAME} for a variable. If the text is meant as it stands, put it in a variable and name that."


def expanded(value: object, place: tuple[str, ...] = ()) -> object:
    """Mappings are left alone, since their text becomes data. A `ValueError` names the place of a fault."""
    if _holds_mappings(place):
        return value
    if isinstance(value, dict):
        return {name: expanded(member, (*place, str(name))) for name, member in value.items()}
    if isinstance(value, list):
        return [expanded(item, (*place, str(index))) for index, item in enumerate(value)]
    return _expanded_text(value, ".".join(place)) if isinstance(value, str) else value


def _holds_mappings(place: tuple[str, ...]) -> bool:
    match [part.lower() for part in place]:
        case ["mappings" | "events"] | ["systems", _, "events"]:
            return True
    return False


def _expanded_text(text: str, place: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[0] != text and found[1] not in os.environ and not _USUAL_NAME.match(found[1]):
            return found[0]  # A generated password may hold these characters by chance.
        if not (found[0].endswith("}") and _NAME.fullmatch(name := found[1])):
            raise ValueError(f"{place}: what follows ${{ is not just a name. {_REMEDY}")
        if not (value := os.environ.get(name)):
            raise ValueError(f"{place}: the variable {name} is not set, or is empty")
        is_in_login = _UP_TO_LOGIN.fullmatch(text, 0, found.start()) and re.match("[^/]*@", text[found.end() :])
        return quote(value, safe=":") if is_in_login else value

    if other := _OTHER_FORM.fullmatch(text):
        name = next(filter(None, other.groups()))
        if "_" in name or name in os.environ or text.startswith(("$(", "{{")):
            raise ValueError(f"{place}: this looks like a variable, and would be taken as text. {_REMEDY}")
    return _PLACEHOLDER.sub(value_of, text)
