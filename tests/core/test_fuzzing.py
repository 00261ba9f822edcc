"""The parsers that we wrote either read their input or refuse it in our own words."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from oloproof_core import ConfigError
from oloproof_core.config.policy import Policy
from oloproof_core.config.source import Source
from oloproof_core.evaluators.models.prompts import read_verdict
from oloproof_core.project import ProjectSettings
from oloproof_core.systems.template import first_unfilled, placeholders, render
from oloproof_flows.project_template import TEMPLATE

PIECES = [
    *"\n\t :-,[]{}&*!|>'\"#%?\0\ufeff\\",
    "<<: ",
    "&a ",
    "*a ",
    "---\n",
    "1e999",
    "null",
    "type: ",
]
JUNK = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
FILES = [("oloproof.yaml", ProjectSettings), ("release.yaml", Policy)]


@given(
    st.sampled_from(FILES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), JUNK), max_size=3),
)
def test_damaged_settings(file, edits):
    name, model = file
    text = (TEMPLATE / name).read_text()
    for where, length, junk in edits:
        at = int(where * len(text))
        text = text[:at] + junk + text[at + length :]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_text(text)
        try:
            assert isinstance(Source.read(path, name).validate(model), model)
        except ConfigError as error:
            assert str(error).startswith(str(path))


REPLY = [
    "{",
    "}",
    '"passed"',
    '"score"',
    ":",
    ",",
    "true",
    "false",
    "3",
    "1e999",
    '"',
    "<think>",
    "</think>",
    "```",
    "[",
]


@given(st.lists(st.sampled_from(REPLY), max_size=16).map("".join), st.sampled_from([None, (1, 5)]))
def test_a_judges_reply_passes_only_if_it_says_so(reply, scale):
    verdict = read_verdict(reply, scale)
    if verdict.value is None:
        assert verdict.reason.startswith("judge_")
    else:
        said = '"score":3' if scale else f'"passed":{json.dumps(bool(verdict.value))}'
        assert said in reply or (scale and '"score":' in reply)


@given(
    st.lists(st.sampled_from(["{{", "}}", "input", ".q", ".0", " ", "x"]), max_size=9), st.text()
)
def test_a_template_never_expands_the_cases_own_text(pieces, text):
    template, case = {"t": "".join(pieces)}, {"q": f"{text}{{{{ input.q }}}}"}
    with suppress(ConfigError):
        if not first_unfilled(names := placeholders(template), case) and "input.q" in names:
            assert case["q"] in render(template, case)["t"]
