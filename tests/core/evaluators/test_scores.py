import random
import re
import string
from collections import Counter

import pytest
import sacrebleu

from oloproof_core import EvaluatorContext
from oloproof_core.evaluators import Chrf, RougeL, TokenF1
from oloproof_core.evaluators.chrf import chrf as our_chrf

OVERLAPS = [TokenF1, RougeL, Chrf]


def verdict_of(cls, output, expected, **options):
    context = EvaluatorContext.of(output=output, expected=expected)
    return cls(criterion="it", **options).evaluate(context)


@pytest.mark.parametrize(
    ("output", "value", "options", "verdict"),
    [
        ("4,200", 4200, {}, True),
        (64, "64.00", {}, True),
        (" **$4,200.** ", "4200", {}, True),
        ("-$5", -5, {}, True),
        ("5", -5, {}, False),
        ("15%", 15, {}, True),
        ("033", 33, {}, True),
        ("1/5", 0.2, {}, True),
        ("1/0", 1, {}, False),
        ("4,2", 42, {}, False),
        ("4 or 5", 5, {}, False),
        ("1$5", 15, {}, False),
        ("NaN", 1, {}, False),
        ("1e999", 1, {"tolerance": 1}, False),
        (True, 1, {}, False),
        ([1], 1, {}, False),
        (10**20 + 1, 10**20, {}, False),
        (1.1, 1, {"tolerance": 0.1}, True),
        (1.11, 1, {"tolerance": 0.1}, False),
        (-202, -200, {"relative_tolerance": "1%"}, True),
        (202.01, 200, {"relative_tolerance": "1%"}, False),
        (203, 200, {"relative_tolerance": "1%", "tolerance": 2}, False),
        ("So 3.", [2, 3], {"extract": "last_number", "any_of": True}, True),
        ("At 7:30", 30, {"extract": "last_number"}, False),
    ],
)
def test_numeric(judged, output, value, options, verdict):
    assert judged(output, None, type="numeric", value=value, **options) == verdict


@pytest.mark.parametrize(
    ("output", "options", "verdict"),
    [
        (0.25, {}, 0.25),
        ("0.25", {}, 0.25),
        (4, {"range": [1, 5]}, 4),
        (-400, {"range": [None, 1]}, -400),
        (4, {}, "bad_score"),
        (True, {}, "bad_score"),
        (None, {}, "bad_score"),
        ("1e999", {"range": [0, None]}, "bad_score"),
        ("I give it 4.", {"range": [1, 5], "extract": "last_number"}, 4),
        ("Fine.", {"range": [1, 5], "extract": "last_number"}, 1),
        ("Fine.", {"range": [1, 5], "extract": "last_number", "lower_is_better": True}, 5),
    ],
)
def test_score(project, judged, output, options, verdict):
    project.rules({"min": 2 if options.get("range") == [1, 5] else 0.8})
    assert judged({"it": output}, None, type="score", field="it", **options) == verdict


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": "numeric", "tolerance": "1%"}, "use `relative_tolerance`"),
        ({"type": "numeric", "relative_tolerance": 5}, "less than 1"),
        ({"type": "numeric", "value": "many"}, "`value` is not a number"),
        ({"type": "score", "range": [1, 0]}, "[lowest, highest]"),
        ({"type": "score", "range": [None, 1], "extract": "last_number"}, "needs a worst score"),
        ({"type": "chrf", "threshold": 50}, "less than or equal to 1"),
        ({"type": "chrf", "threshold": 0}, "greater than 0"),
        ({"type": "chrf", "on_execution_error": "fail"}, "a score has no failure"),
    ],
)
def test_unusable_options_are_refused(project, options, message):
    project.evaluator(**options)
    assert message in project.refusal()


def f_measure(shared, said, wanted):
    precision, recall = shared / max(len(said), 1), shared / max(len(wanted), 1)
    return shared and 2 * precision * recall / (precision + recall)


def squad_f1(answer, reference):
    def tokens(text):
        bare = "".join(each for each in text.lower() if each not in string.punctuation)
        return [word for word in bare.split() if word not in ("a", "an", "the")]

    said, wanted = tokens(answer), tokens(reference)
    return f_measure((Counter(said) & Counter(wanted)).total(), said, wanted)


def rouge_l(answer, reference):
    said, wanted = (re.findall("[a-z0-9]+", each.lower()) for each in (answer, reference))
    row = [0] * (len(wanted) + 1)
    for word in said:
        above = row[:]
        for n, other in enumerate(wanted):
            row[n + 1] = above[n] + 1 if word == other else max(row[n], above[n + 1])
    return f_measure(row[-1], said, wanted)


def chrf(answer, reference):
    return sacrebleu.sentence_chrf(answer, [reference]).score / 100


@pytest.mark.parametrize(
    ("cls", "definition"), [(TokenF1, squad_f1), (RougeL, rouge_l), (Chrf, chrf)]
)
def test_a_score_is_the_best_that_its_definition_gives(cls, definition):
    chance = random.Random(0)
    words = ["The", "a", "cat", "Cat,", "cats", "sat.", "on", "don't", "1.5", "-5", "x_y", "(I)"]
    for _ in range(100):
        answer, *references = (
            " ".join(chance.choices(words, k=chance.randint(2, 15))) for _ in range(3)
        )
        best = max(definition(answer, each) for each in references)
        assert verdict_of(cls, answer, references, any_of=True).value == pytest.approx(best)


@pytest.mark.parametrize("cls", OVERLAPS)
@pytest.mark.parametrize(
    ("output", "expected", "options", "score"),
    [
        ("*", "*", {}, 1),
        ("the", "A", {}, 0),
        ("", "*", {}, 0),
        ({"Paris": "Paris"}, "Paris", {}, 0),
        ("Paris", "Paris", {"extract": "code_block"}, 0),
        ("<think>Lyon</think>Paris", "Paris", {}, 1),
        ("“The STRASSE”", "Straße", {"normalize": True}, 1),
        (1972, "1972", {}, 1),
    ],
)
def test_the_ends_of_a_score(cls, output, expected, options, score):
    assert verdict_of(cls, output, expected, **options).value == score


def test_rouge_l_reads_every_script():
    assert verdict_of(RougeL, "да 5", "нет 5").value == 0.5
    assert verdict_of(RougeL, "北京", "南京").value == 0.5


def test_normalize_keeps_the_sign_that_squad_drops():
    assert verdict_of(TokenF1, "-5", "5").value == 1
    assert verdict_of(TokenF1, "-5", "5", normalize=True).value == 0


def test_a_threshold_turns_a_mean_into_a_pass_rate(project):
    answers, expected = ["red", "red fox", "dog"], ["red fox cub"] * 3
    project.evaluator(type="token_f1")
    assert project.replay(answers, expected).metric("right").estimate == pytest.approx(1.3 / 3)
    project.evaluator(type="token_f1", threshold=0.8)
    assert project.replay(answers, expected).metric("right").estimate == 1 / 3
    verdict = project.stored("c0")[0]["judgments"]["right"]
    assert verdict["value"] is False and verdict["detail"] == "scored 0.5"


@pytest.mark.parametrize("cls", [RougeL, Chrf])
def test_texts_that_would_take_too_long_get_the_worst_score(cls):
    verdict = verdict_of(cls, "x " * 100_001, "x y " * 50_001)
    assert verdict.value == 0 and "too long" in verdict.detail


def test_chrf_is_sacrebleus_on_short_and_odd_texts():
    chance = random.Random(0)
    for _ in range(300):
        texts = [
            "".join(chance.choices("ab 日\U0001f600\ud800", k=chance.randint(0, 9))) for _ in "12"
        ]
        assert our_chrf(*texts) == pytest.approx(chrf(*texts)), texts
