from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.records.jsonio import encode
from app.records.options import AdapterOptions
from app.records.problems import BadRecord
from app.records.schema import Column
from app.records.values.conversion import converter

COLUMNS = {
    "text": Column("C", "text", 5),
    "decimal": Column("C", "decimal", 20, 2),
    **{kind: Column("C", kind) for kind in ("integer", "boolean", "date", "json")},
}
SENT_AS = {
    "text": str,
    "integer": int | str,
    "decimal": str | None,
    "boolean": bool,
    "date": str | None,
    "json": object,
}
scalars = st.none() | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False) | st.text()
json_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3), max_leaves=5
)


def convert(kind, value, **options):
    warnings = []
    return converter(COLUMNS[kind], AdapterOptions(**options))(value, warnings), [found.code for found in warnings]


@pytest.mark.parametrize(
    ("kind", "pairs"),
    [
        ("text", [(None, ""), (True, "true"), (12, "12"), (Decimal("1.50"), "1.50"), (Decimal("1e2"), "100")]),
        ("integer", [(None, 0), ("", 0), (" 12 ", 12), ("2008.0", 2008), (2**60, str(2**60))]),
        ("decimal", [("", None), (Decimal("1234567890123456.78"), "1234567890123456.78"), ("1e3", "1000"), (5, "5")]),
        ("boolean", [(None, False), ("YES", True), ("No", False), (1, True), ("0", False), ("True", True)]),
        (
            "date",
            [
                (" ", None),
                ("2024-03-01", "2024-03-01 00:00:00"),
                ("2024-03-01T00:20:30.5+02:00", "2024-02-29 22:20:30.500"),
            ],
        ),
        ("json", [(None, {}), ({"a": [1]}, {"a": [1]}), ('{"a": 1}', '{"a": 1}'), ("word", '"word"')]),
    ],
)
def test_values_are_fitted_to_their_column(kind, pairs):
    assert [convert(kind, value) for value, _ in pairs] == [(sent, []) for _, sent in pairs]


@pytest.mark.parametrize(
    ("kind", "value", "remedy"),
    [
        ("text", {"a": 1}, "JSON column"),
        ("integer", Decimal("2.6"), "whole"),
        ("integer", True, "digits"),
        ("integer", "1_000", "digits"),
        ("decimal", "1,500", "DecimalSeparator"),
        ("decimal", "NaN", "digits"),
        ("decimal", 10**18, "18 digits"),
        ("decimal", Decimal("1e999999999"), "65 digits"),
        ("boolean", 2, "yes or no"),
        ("date", "01/02/2024", "DateFormat"),
        ("date", 1709281230, "ISO 8601"),
        ("date", "0001-01-01T00:00:00+02:00", "ISO 8601"),
    ],
)
def test_a_value_that_does_not_fit_names_its_field_and_the_remedy(kind, value, remedy):
    with pytest.raises(BadRecord, match=remedy) as raised:
        convert(kind, value)
    assert raised.value.problem.field == "C"


def test_options_settle_what_is_ambiguous():
    assert convert("date", "01/02/2024", DateFormat="%d/%m/%Y") == ("2024-02-01 00:00:00", [])
    assert convert("decimal", "1.234,56", DecimalSeparator=",") == ("1234.56", [])
    assert convert("decimal", "1.239") == ("1.239", ["rounded"])
    with pytest.raises(BadRecord, match="OnOverflow"):
        convert("text", "abcdef", OnOverflow="fail")


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("decimal", "1.25", ("1.25", ["decimal_point"])),
        ("integer", "7.0", (7, ["decimal_point"])),
        ("decimal", " 1.250 ", ("1250", [])),
        ("decimal", "1,25", ("1.25", [])),
        ("decimal", Decimal("1.25"), ("1.25", [])),
    ],
)
def test_a_decimal_point_where_commas_were_announced_gives_a_warning(kind, value, expected):
    assert convert(kind, value, DecimalSeparator=",") == expected


@given(st.sampled_from(list(COLUMNS)), json_values)
def test_any_value_is_refused_or_becomes_one_that_meadow_takes(kind, value):
    with suppress(BadRecord):
        sent, _ = convert(kind, value)
        assert isinstance(sent, SENT_AS[kind])
        assert encode(sent)


@given(st.text())
def test_text_is_cut_only_with_a_warning(text):
    assert convert("text", text) == (text[:5], ["truncated"] * (len(text) > 5))


@given(st.decimals(-(10**17), 10**17, places=2))
def test_decimals_keep_every_digit(number):
    assert Decimal(convert("decimal", number)[0]) == number


@given(st.integers(0, 2**32), st.integers(-14 * 60, 14 * 60))
def test_an_offset_never_changes_the_instant(seconds, minutes):
    spelled = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=minutes))).isoformat()
    assert convert("date", spelled)[0] == f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        ("20240301", {}, "2024-03-01 00:00:00"),
        ("2024-03-01T10:20:30:123", {}, "2024-03-01 10:20:30.123"),
        ("2024-W09", {}, "2024-02-26 00:00:00"),
        ("1/3/2024 930", {"DateFormat": "%d/%m/%Y %H%M"}, "2024-03-01 09:30:00"),
        ("1/3/2024 02:20 PM", {"DateFormat": "%d/%m/%Y %H:%M %p"}, "2024-03-01 14:20:00"),
        ("20240301T102030Z", {}, "2024-03-01 10:20:30"),
        ("2024-W09-5 9:05", {}, "2024-03-01 09:05:00"),
        ("2024-03-01 12:20:30 am -0500", {}, "2024-03-01 05:20:30"),
        ("2024-03-01t10:20:30,25z", {}, "2024-03-01 10:20:30.250"),
        ("1709288430", {"DateFormat": "unix"}, "2024-03-01 10:20:30"),
        (Decimal("-0.5"), {"DateFormat": "unix"}, "1969-12-31 23:59:59.500"),
        (1709288430250, {"DateFormat": "unix_ms", "TimeZone": "Asia/Tokyo"}, "2024-03-01 10:20:30.250"),
        (Decimal("20240301.0"), {"DateFormat": "%Y%m%d"}, "2024-03-01 00:00:00"),
        ("1.7.2024 10:20", {"DateFormat": "%d.%m.%Y %H:%M", "TimeZone": "Europe/Berlin"}, "2024-07-01 08:20:00"),
        ("1.7.2024 10:20 UTC", {"DateFormat": "%d.%m.%Y %H:%M %Z", "TimeZone": "Asia/Tokyo"}, "2024-07-01 10:20:00"),
        ("2024-03-01T10:20Z", {"TimeZone": "Europe/Berlin"}, "2024-03-01 10:20:00"),
    ],
)
def test_a_date_has_its_plain_meaning(value, options, expected):
    assert convert("date", value, **options) == (expected, [])


@pytest.mark.parametrize(
    ("value", "options"),
    [
        *((text, {}) for text in ("1712102400", "202403011020", "2024-03-01+02:00", "2024-03-01 10.20", "2024-03")),
        *((f"2024-03-01 {time}", {}) for time in ("10:20.5", "14:20 PM", "10:20 EST", "10:20+02:75", "10:20:30:40")),
        *((text, {}) for text in ("01031012", "2024-03-01/02", "20240301.12")),
        ("1/3", {"DateFormat": "%d/%m"}),
        ("2024111", {"DateFormat": "%Y%m%d"}),
        (1032024, {"DateFormat": "%d%m%Y"}),
        (1712102400000, {"DateFormat": "unix"}),
        ("2024-03-31 02:30", {"TimeZone": "Europe/Berlin"}),
    ],
)
def test_a_date_without_one_plain_meaning_fails(value, options):
    with pytest.raises(BadRecord, match=r"DateFormat|TimeZone"):
        convert("date", value, **options)


def test_a_doubtful_date_is_told():
    assert convert("date", "2024-10-27 02:30", TimeZone="Europe/Berlin") == ("2024-10-27 00:30:00", ["doubtful_date"])
    assert convert("date", 1709288430, DateFormat="unix_ms")[1] == ["doubtful_date"]
    assert [convert("date", number, DateFormat="unix")[1] for number in (45352, 20240301)] == [["doubtful_date"]] * 2


@pytest.mark.parametrize(
    ("options", "read", "refused"),
    [
        ({"ThousandsSeparator": ","}, {"1,234,567.5": "1234567.5", "\u22125": "-5"}, ["12,50", "1,23,456", "0,123"]),
        ({"ThousandsSeparator": "."}, {"1.234,5": "1234.5", "1234,5": "1234.5"}, ["1.25", "1,234.5"]),
        ({"ThousandsSeparator": "'"}, {"1\u2019234.5": "1234.5"}, ["1'23", "1,234"]),
        ({"ThousandsSeparator": " ", "DecimalSeparator": ","}, {"1\xa0234,5": "1234.5"}, ["1.234", "12 34"]),
        ({"Currency": "£"}, {"-£5": "-5", "£-5": "-5", "5 £": "5", "(£5)": "-5"}, ["$5", "£5£", "(-£5)", "£", "-£-5"]),
        ({"Currency": "EUR"}, {"eur 5.5": "5.5", "5,5- EUR": "-5.5"}, ["5 USD", "-5-", "5%"]),
        ({"Currency": "$", "ThousandsSeparator": ","}, {"($1,030.00)": "-1030.00", "$ (5)": "-5"}, ["($5", "(5)5"]),
        ({"DecimalSeparator": "."}, {"1,204.50": "1204.50"}, ["9,90", "1.204,50", "1,204"]),
        ({}, {"1,204.50": "1204.50", "1.204,50": "1204.50", "9,90": "9.90", "0,125": "0.125"}, ["1,204", "1,2,3"]),
        ({}, {"1.204.500": "1204500", "1 204,5": "1204.5", "1,20,450": "120450", "1'204": "1204"}, ["12 34", "1,20.5"]),
    ],
)
def test_only_the_separators_and_the_currency_that_are_named_are_read(options, read, refused):
    assert {text: convert("decimal", text, **options)[0] for text in read} == read
    for text in refused:
        with pytest.raises(BadRecord):
            convert("decimal", text, **options)


def test_y_and_n_are_booleans():
    assert [convert("boolean", letter)[0] for letter in "YnyN"] == [True, False, True, False]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        *(
            (text, "2024-03-14 00:00:00")
            for text in ("2024/03/14", "2024.3.14", "14.03.2024", "3/14/2024", "14-03-2024")
        ),
        *((text, "2024-03-14 00:00:00") for text in ("14 Mar 2024", "14-MAR-2024", "14MAR2024", "March 14th, 2024")),
        ("Thu, 14 Mar 2024 10:20:30 +0100", "2024-03-14 09:20:30"),
        ("3/14/2024, 2:05 PM", "2024-03-14 14:05:00"),
        ("05/05/2024", "2024-05-05 00:00:00"),
        ("0000-00-00 00:00:00", None),
    ],
)
def test_a_date_with_one_meaning_needs_no_option(text, stored):
    assert convert("date", text) == (stored, [])


@pytest.mark.parametrize(
    "text", ["01/04/2024", "14/03/24", "14/13/2024", "31 Feb 2024", "14 Foo 2024", "14 Mar 2024 x"]
)
def test_a_date_with_two_meanings_or_none_names_the_option(text):
    with pytest.raises(BadRecord, match="DateFormat"):
        convert("date", text)


def test_a_short_year_that_lies_decades_ahead_is_a_doubt():
    assert [convert("date", text, DateFormat="%d/%m/%y")[1] for text in ("14/03/67", "14/03/24")] == [
        ["doubtful_date"],
        [],
    ]


def test_a_zones_name_is_read_alike_on_any_host_and_an_ambiguous_one_needs_the_time_zone():
    named = {"DateFormat": "%m/%d/%Y %H:%M %Z"}
    assert convert("date", "06/14/2024 10:00 PDT", **named) == ("2024-06-14 17:00:00", [])
    assert convert("date", "06/14/2024 10:00 IST", **named, TimeZone="Asia/Kolkata") == ("2024-06-14 04:30:00", [])
    with pytest.raises(BadRecord, match="Set TimeZone"):
        convert("date", "06/14/2024 10:00 IST", **named)


def test_marks_for_null_are_null_and_the_word_in_text_is_a_doubt_until_an_option_settles_it():
    assert {convert(kind, mark)[0] for kind in ("decimal", "date") for mark in ("NULL", "\\N")} == {None}
    assert [convert("text", text) for text in ("\\N", "Null")] == [("", []), ("Null", [])]
    assert convert("text", "NULL") == ("NULL", ["null_text"])
    assert [convert("text", "NULL", NullValues=marks) for marks in (["NULL"], [])] == [("", []), ("NULL", [])]
    assert convert("decimal", "n/a", NullValues=["n/a"]) == (None, [])
