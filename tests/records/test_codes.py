from app.records.codes import Code
from app.records.jsonio import decoder
from app.records.problems import Place, Problem


def test_a_codes_class_gives_the_severity():
    severities = [Problem(code, "").severity for code in (Code.TOO_LONG, Code.SHORT_ROW, Code.TRUNCATED)]

    assert severities == ["error", "warning", "warning"]


def test_a_stored_problem_with_an_unknown_code_keeps_its_detail():
    problem = decoder(Problem)('{"code": "made_up", "detail": "At line 2: odd", "severity": "warning"}')

    assert (problem.code, problem.message) == (Code.OTHER, "At line 2: odd")


def test_a_problem_keeps_its_own_row_in_a_record_that_was_merged_from_several():
    problem = Problem(Code.SHORT_ROW, "Complete it.").at(Place("line", 3, file="a.csv"))

    assert problem.at("line 3 and line 9").message == "At a.csv, line 3: Complete it."
