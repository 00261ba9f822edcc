import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oloproof_core import ConfigError
from oloproof_core.config.yamlfile import read_yaml


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "f.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_yaml(tmp_path / "f.yaml")[0]

    return read


def test_words_and_dates_stay_as_typed(read):
    assert read("[yes, no, on, 2024-01-31, 007, 12:30, 1_000]") == [
        *("yes", "no", "on", "2024-01-31", "007", "12:30", "1_000")
    ]


def test_json_values_keep_their_types(read):
    assert read("[true, False, null, 3, -0.5, 1e-3, '3']") == [
        True,
        False,
        None,
        3,
        -0.5,
        1e-3,
        "3",
    ]


def test_anchors_and_merges_work(read):
    assert read("a: &x {k: 1, j: 2}\nb: {j: 3, <<: *x}")["b"] == {"k": 1, "j": 3}


def test_a_windows_file_reads_the_same(read):
    assert read("\ufeffa: 1\r\nb: é\r\n") == {"a": 1, "b": "é"}


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10)
)
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: 1\nb: 2\na: 3", "f.yaml:3: 'a' was already set on line 1", id="repeat"),
        pytest.param(BOMB, "f.yaml:6: aliases expand past 1 MB", id="bomb"),
        pytest.param(TOWER, "nested more than 100", id="deep aliases"),
        pytest.param("[" * 102 + "]" * 102, "nested more than 100", id="deep"),
        pytest.param("[" * 100_000, "nest", id="very deep"),
        pytest.param("a: " + "x" * 1_000_001, "larger than 1 MB", id="large"),
        pytest.param("a: &a [*a]", "has no anchor", id="cycle"),
        pytest.param("a:\n\tb: 1", "f.yaml:2: .* not tabs", id="tab"),
        pytest.param("a: {{ input.q }}", "Put quotes", id="template"),
        pytest.param("a: !!python/object:os.system x", "tags are not supported", id="tag"),
        pytest.param("a: 1\n---\na: 2", "f.yaml:3: a second YAML document", id="documents"),
        pytest.param("a: é".encode("cp1252"), "Save it as UTF-8", id="encoding"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_the_size_limit_is_adjustable(read, monkeypatch):
    monkeypatch.setenv("OLOPROOF_YAML_MB", "2")
    assert len(read("a: " + "x" * 1_500_000)["a"]) == 1_500_000


TEXT = st.text(st.characters(max_codepoint=0xD7FF)).filter(lambda text: text != "<<")
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**20), 10**20)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=10,
)


@given(data=JSON)
def test_json_reads_back_unchanged(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("yaml") / "f.json"
    path.write_text(json.dumps(data))
    assert read_yaml(path)[0] == data
