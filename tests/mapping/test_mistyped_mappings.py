"""A mapping that would write something else than its author meant is refused when it is loaded."""

import pytest

from app.mapping.cascade import compile_mapping
from app.mapping.errors import BadMapping
from tests.mapping.test_transform import ITEM, field, run

MISTYPED = [
    "{~Trim:Record.name~}",
    "{~d:Record.name~}",
    "{~data:Record.name~}",
    "{~:Record.name~}",
    "{~D:Record.name}",
    "{~D:Record.name~",
    "{~D:Record.name",
    "{D:Record.name~}",
    "{D:Record.name}",
    "~D:Record.name~}",
    "{~ D:Record.name~}",
    "{~D Record.name~}",
    "{~Record.name~}",
    "{~D:Record.name} {~D:Record.last~}",
    "{~D:Record.first~} {~D:Record.name}",
    "{~D:Record.name:{~D:Record.nick~}~}",
    "{~D:~}",
    "{{Record.name}}",
    "{{ name }}",
    "${Record.name}",
    "Record.name",
    "{-D:Record.name-}",
    "{`D:Record.name`}",
    "{D:name}",
    "${name}",
    "{{ name | upper }}",
    "<%= Record.name %>",
    "{~D:Record.name} {D:Record.last~}",
    "{~D:Record.name:{D:Record.nick}~}",
    "{~D:Record.name}~}",
    "{~D:record.name~}",
]


@pytest.mark.parametrize("key", ["Mappings", "GUIDTemplate", "Version"])
@pytest.mark.parametrize("template", MISTYPED)
def test_a_mistyped_tag_is_refused_with_its_nearest_form(key, template):
    with pytest.raises(BadMapping) as refusal:
        compile_mapping(ITEM | {key: {"V": template} if key == "Mappings" else template})
    assert str(refusal.value).endswith("Did you mean {~D:Record.name~}?")


def test_the_nearest_form_of_the_other_tag():
    with pytest.raises(BadMapping, match=r"Did you mean \{~PascalCaseIdentifier:Record.v~\}"):
        field("{~PascalCase:Record.v~}", "")


@pytest.mark.parametrize(
    "text", ['{"a": {"b": 1}}', "~5 {kg}", "Track Record.pdf", "https://x.example/~ada/Item.aspx?id=", "$", "Record."]
)
def test_text_that_is_no_tag_stays_text(text):
    assert field(text + "{~D:Record.v~}", "!") == text + "!"


@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        ("Mapping", {"V": "x"}, "Mappings"),
        ("GuidTemplate", "x", "GUIDTemplate"),
        ("entity", "Item", "Entity"),
        ("Solver", [], "Solvers"),
        ("Template", "{~D:Record.id~}", "GUIDTemplate"),
        ("Filter", {"Record.type": "a"}, "Where"),
        ("Fields", {"V": "{~D:Record.v~}"}, "Mappings"),
    ],
)
def test_a_misspelt_key_is_refused_with_the_one_that_was_meant(key, value, meant):
    with pytest.raises(BadMapping, match=f'no key "{key}".*{meant}'):
        compile_mapping({key: value}, {"Entity": "Item"})


def test_notes_are_passed_over():
    notes = {
        "_comment": "was {~D:Record.x~}",
        "Description": "{~D:Record.v~} is the name",
        "version": 2,
        "_Each": "x",
        "Author": "A",
    }
    assert run([{"id": 1, "v": "x"}], ITEM | notes)[0] == [{"GUIDItem": "I1", "V": "x"}]


def test_under_each_only_an_address_that_starts_at_item_reads_the_item():
    templates = {
        "A": "{~D:Record.Price (Item)~}",
        "B": "{~D:Record.Size (Headers.x)~}",
        "C": "{~D:Record.none:(Item)~}",
        "D": "{~D:Fable.Math.roundPrecise(Item.price,Item.places)~}",
    }
    row = {"id": 1, "Price (Item)": "a", "Size (Headers.x)": "b", "lines": [{"price": "1.26", "places": 1}]}

    [record], _ = run([row], ITEM | {"Each": "Record.lines", "Mappings": templates})

    assert record == {"GUIDItem": "I1", "A": "a", "B": "b", "C": "(Item)", "D": "1.3"}


def test_text_that_looks_like_a_tag_can_be_written():
    assert (
        field("{~D::Dear {{name}}: ~}{~D:Record.v~}Record.txt {~D:Record.none:{}~}", "!")
        == "Dear {{name}}: !Record.txt {}"
    )
