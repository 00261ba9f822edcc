import json
import random

import pytest

from tests.support.project import cases
from tests.support.system import answer

GOOD = '{"id": "a", "input": {"n": 1}, "expected": {"label": "yes"}}\n'


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (GOOD, "cases.jsonl:2: the id 'a' was already used on line 1."),
        ('{"input": ', "cases.jsonl:2: not valid JSON at column 11"),
        ('{"input": NaN}', "cases.jsonl:2: NaN is not a number that JSON allows"),
        ('{"input": 1, "input": 2}', "the key 'input' appears twice"),
        ("[1]", "each line should be one JSON object"),
        ('{"id": "b"}', "the field 'input' is required"),
        ('{"input": 1, "expcted": 2}', "unknown field: 'expcted'. Did you mean 'expected'?"),
        ('{"input": 1, "group_id": "g"}', "'group_id' should be on every case or on none"),
        ('{"id": [1], "input": 1}', "'id' should be a whole number or text"),
        pytest.param('{"input": %s}' % ("[" * 100 + "]" * 100), "limits.nesting", id="deep"),
        pytest.param('{"input": ' + "[" * 100_000, "limits.nesting", id="very deep"),
        pytest.param('{"input": "%s"}' % ("x" * 10_000_000), "limits.case_mb", id="large"),
    ],
)
def test_a_bad_row_is_named_by_line(project, line, message):
    project.write("cases.jsonl", (GOOD + line).encode())
    assert message in project.refusal()


def test_an_empty_suite_is_refused(project):
    project.write("cases.jsonl", "\n\n")
    assert project.refusal() == "cases.jsonl: the suite has no cases."


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused(project, encoding):
    project.write("cases.jsonl", '{"input": "é"}'.encode(encoding))
    assert "Save it as UTF-8" in project.refusal()


def test_a_resaved_file_is_the_same_suite(project):
    rows = [case | {"input": {"text": f"a\u2028b{case['id']}"}} for case in cases(30)]
    project.cases(rows)
    project.evaluate()
    lines = (json.dumps(row, ensure_ascii=False) for row in rows)
    project.write("cases.jsonl", ("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert project.evaluate(cache="trust").cache.reused == 30


@pytest.mark.parametrize("with_ids", [True, False])
def test_reordered_rows_give_the_same_cache_hits_and_result(project, system, with_ids):
    system.fail_on({3, 4}, answer("no"))
    rows = [{k: v for k, v in case.items() if with_ids or k != "id"} for case in cases(30)]
    project.cases(rows)
    first = project.evaluate()
    random.Random(1).shuffle(rows)
    project.cases(rows)
    second = project.evaluate(cache="trust")
    assert (second.cache.reused, second.metrics) == (30, first.metrics)


@pytest.mark.parametrize("with_ids", [True, False])
def test_identical_inputs_are_each_called_and_noted(project, system, with_ids):
    same = {"input": {"n": 0}, "expected": {"label": "yes"}}
    project.cases([same | ({"id": n} if with_ids else {}) for n in range(40)])
    assert "Inputs repeat: 39" in project.cli("run").out
    assert len(system.calls) == 40
