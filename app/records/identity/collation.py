"""Which GUIDs a database may take for the same: those with one collation key.

It covers MySQL's `utf8mb4_unicode_ci`. Where it equates more than that, a key only loses its readable GUID.
"""

import unicodedata
from functools import lru_cache

_ANY = "\ufffd"
_IGNORED_CATEGORIES = {"Mn", "Me", "Mc", "Cf", "Cc"}
_TANGLED_SCRIPTS = ("RUNIC", "BOPOMOFO", "SYRIAC LETTER", "VERTICAL KANA")
_KATAKANA_OFFSET = 0x60

# Letters that the collation equates and Unicode's own decompositions do not.
_EQUAL = {
    **dict(zip("øđðłħıґᴈᵎ", "oddlhiгɜᴉ", strict=True)),
    **dict(zip("ぁぃぅぇぉっゃゅょゎゕゖ", "あいうえおつやゆよわかけ", strict=True)),
    **dict(zip("ㇰㇱㇲㇳㇴㇵㇶㇷㇸㇹㇺㇻㇼㇽㇾㇿ", "くしすとぬはひふへほむらりるれろ", strict=True)),
    **dict(zip("\u05da\u05dd\u05df\u05e3\u05e5", "\u05db\u05de\u05e0\u05e4\u05e6", strict=True)),
    **dict(zip("\u0674\u06e5\u06e6\u06fd\u06fe\u0f6a", "\u0621\u0648\u064a\u0621\u0645\u0f62", strict=True)),
    "œ": "oe",
    "æ": "ae",
    "ƍ": "zw",
    "ƾ": "ts",
    "ʣ": "dz",
    "ʤ": "dʒ",
    "ʥ": "dʑ",
    "ʦ": "ts",
    "ʧ": "tʃ",
    "ʨ": "tɕ",
    "ʩ": "fŋ",
    "ʪ": "ls",
    "ʫ": "lz",
    "\u05f0": "\u05d5\u05d5",
    "\u05f1": "\u05d5\u05d9",
    "\u05f2": "\u05d9\u05d9",
    "\u0f00": "\u0f68",
    "ϗ": "και",
    "〆": "しめ",
    "〼": "ます",
    "\u0640": "",
    "\u06de": "",
    "\ufe73": "",
    **{chr(0x09F4 + n): str(n + 1) for n in range(4)},  # Bengali numerators.
    **dict.fromkeys("\u16ee\u16ef\u16f0", 2 * _ANY),  # Runic pairs.
    **{chr(0x2D00 + n): chr(0x10D0 + n) for n in range(38)},  # Georgian's old and new alphabets.
    **{chr(0x0F2A + n): str((n + 1) % 10) for n in range(10)},  # Tibetan half digits.
}


def collation_key(guid: str) -> str:
    if guid.isascii() and guid.isprintable():
        return guid.lower().rstrip(" ")
    return "".join(map(_character_key, guid)).rstrip(" ")


@lru_cache(maxsize=4096)
def _character_key(character: str) -> str:
    if ord(character) > 0xFFFF:
        return _ANY  # All of these, emoji included, have one weight.
    if character == "\u037a":
        return "ι"
    parts = unicodedata.normalize("NFKD", character)
    if unicodedata.name(character, "").startswith("ARABIC"):
        parts = parts.lstrip(" ")  # The isolated forms of marks decompose into a blank and the mark.
    return "".join(_base(folded) for part in parts for folded in _unmarked(part).casefold())


def _unmarked(character: str) -> str:
    if "\u0363" <= character <= "\u036f":  # Letters written above a letter count as letters.
        return unicodedata.name(character)[-1]
    return "" if unicodedata.category(character) in _IGNORED_CATEGORIES else character


def _base(character: str) -> str:
    if "ァ" <= character <= "ヶ":
        character = chr(ord(character) - _KATAKANA_OFFSET)
    if character in _EQUAL:
        return _EQUAL[character]
    if unicodedata.name(character, "").startswith(_TANGLED_SCRIPTS):
        return _ANY
    number = unicodedata.numeric(character, None) if unicodedata.category(character).startswith("N") else None
    return character if number is None else f"{number:g}"
