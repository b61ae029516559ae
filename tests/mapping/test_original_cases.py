"""original-cases.json holds what meadow-integration 1.0.24 gives. In a `loss-` case that output is damaged."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from app.files.sources import Row
from app.mapping.cascade import compile_mapping
from app.mapping.errors import BadMapping
from app.mapping.transform import Transform

TEXT = Path(__file__).with_name("original-cases.json").read_text(encoding="utf-8")
CASES = {case["name"]: case for case in json.loads(TEXT, parse_float=Decimal)}

UNKNOWN_TAGS = CASES.pop("unknown-tags-stay-and-values-are-not-reparsed")

# For each case: the fields that differ from the original's, and the codes of the warnings.
REPAIRS = {
    "loss-the-word-undefined": ({"I1": {"V": "undefined", "P": "Undefined"}}, set()),
    "loss-arrays-and-objects-as-values": (
        {"I1": {"V": '["a","b"]'}, "I2": {"V": "[1,null,[2,3]]"}, "I3": {"V": "[]"}, "I4": {"V": '{"k":1}'}},
        {"json_text"},
    ),
    "loss-key-with-dot-needs-brackets": ({"I1": {"Plain": "9.50"}}, set()),
    "loss-keys-with-parentheses-or-colon": ({"I1": {"Price": "12", "Title": "Emma"}}, set()),
    "loss-address-without-record": ({"Port-": {"Name": "Bergen"}}, {"damaged_guid", "guid_collapse"}),
    "loss-non-string-mapping-values": ({"I1": {"Number": "5", "Flag": "true"}}, set()),
    "loss-pascal-case-accents": ({}, {"guid_collapse"}),
    "loss-pascal-case-non-latin-and-digits": ({}, {"guid_collapse"}),
    "loss-round-non-numbers": (
        {f"B{number}": {"Year": year} for number, year in enumerate(["", "", "", "", "", "5", "5"], 1)},
        {"not_a_number"},
    ),
    "loss-round-places-must-be-quoted": (
        {"I1": {"Bare": "3.15"}, "I2": {"Bare": "1.1"}, "I3": {"Bare": "1.01"}},
        set(),
    ),
    "loss-empty-key-behind-a-prefix": ({}, {"empty_key"}),
    "loss-split-stops-at-a-quote": ({}, {"unsplit"}),
    "loss-split-normalises-a-lone-number": (
        {"Tag_1_<7>": {"Label": "007"}, "Tag_2_<5.5>": {"Label": "5.50"}},
        {"damaged_guid"},
    ),
    "loss-split-separator-longer-than-one": ({}, {"unsplit"}),
}


def transformed(case):
    transform = Transform([compile_mapping(case["mapping"])])
    return transform.comprehension(Row(*row) for row in enumerate(case["rows"])), transform


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("loss-")])
def test_the_output_is_the_originals_in_its_key_order(name):
    assert json.dumps(transformed(CASES[name])[0]) == json.dumps(CASES[name]["expected"])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("loss-")])
def test_a_loss_keeps_its_guids_and_gets_right_values_or_a_warning(name):
    repairs, codes = REPAIRS[name]
    ((entity, records),) = CASES[name]["expected"].items()
    comprehension, transform = transformed(CASES[name])
    assert comprehension == {entity: {guid: record | repairs.get(guid, {}) for guid, record in records.items()}}
    assert {warning.code for warning in transform.warnings} == codes


@pytest.mark.parametrize("field", UNKNOWN_TAGS["mapping"]["Mappings"])
def test_a_tag_that_the_original_leaves_as_text_is_refused_and_a_value_is_not_read_as_a_tag(field):
    mapping = UNKNOWN_TAGS["mapping"]
    case = UNKNOWN_TAGS | {"mapping": mapping | {"Mappings": {field: mapping["Mappings"][field]}}}
    if field in ("Braces", "V"):
        assert transformed(case)[0]["Item"]["I1"][field] == UNKNOWN_TAGS["expected"]["Item"]["I1"][field]
    else:
        with pytest.raises(BadMapping, match="Did you mean"):
            transformed(case)
