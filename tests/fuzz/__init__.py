"""Seeded damage to our own sound inputs, which a parser must read or refuse in our words.

`FUZZ_SCALE=50 pytest tests/fuzz` tries fifty times as many inputs as the suite does.
"""

import json
import os
import random
import re
import signal
import traceback
from contextlib import contextmanager

_SCALE = float(os.environ.get("FUZZ_SCALE", "1"))
_CPU_S = 10


def nested(depth, opening="[", closing="]"):
    return f"{opening * depth}1{closing * depth}"


# Past our own limits, past the depth at which Python code recurses, and about that of C code.
DEEP = [nested(n, *marks) for n in (300, 1500, 20_000, 200_000) for marks in ["[]", ('{"a":', "}")]]
_NUMBERS = [0, -1, 2, 0.5, -0.5, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, -1e308, 1e-320]
_TEXTS = ["", " ", "\0", "\ud800", "a\nb", "x" * 3000, "²", "1e999", "nan", "9" * 5000, "{{", "[1"]
_TIMES = ["0001-01-01T00:00:00", "9999-12-31T23:59:59-23:59", "1969-01-01T00:00:00Z"]
_SHAPES = [None, True, False, [], {}, [None], [[]], [{}], {"": None}, {"a": []}, {"\ud800\0": 1}]
_VALUES = [
    *map(json.dumps, [*_NUMBERS, *_TEXTS, *_TIMES, *_SHAPES * 2, nested(99), nested(20_000)]),
    *("NaN", "-Infinity", "1e999", "9" * 5000, nested(90), *DEEP[::2], DEEP[3]),
]
_BYTES = [*(bytes([each]) for each in b'\0\n\r\t "\\,:[]{}-09e\xff\xc3'), b"\xef\xbb\xbf", b"\n\n"]
_MARK = "<<damage {}>>"


def damaged_json(rng, document):
    """As text, with a few of its values replaced, removed, repeated or swapped."""
    root, written = [json.loads(json.dumps(document))], []
    for _ in range(rng.choice([1, 1, 2, 3])):
        # By its path without indexes, or a long list would take all the damage.
        kinds = {}
        for path, holder, key in _places(root, ""):
            kinds.setdefault(path, []).append((holder, key))
        alike = rng.choice(list(kinds.values()))
        holder, key = rng.choice(alike)
        luck = rng.random()
        if luck < 0.12 and holder is not root:
            del holder[key]
        elif luck < 0.18 and isinstance(holder, list):
            holder.append(json.loads(json.dumps(holder[key])))
        elif luck < 0.28:
            other, at = rng.choice(rng.choice(list(kinds.values())))
            holder[key] = json.loads(json.dumps(other[at]))
        else:
            written.append(_in_place_of(rng, holder[key]))
            for each, at in alike if luck > 0.85 else [(holder, key)]:
                each[at] = _MARK.format(len(written) - 1)
    return re.sub(r'"<<damage (\d)>>"', lambda mark: written[int(mark[1])], json.dumps(root[0]))


def _in_place_of(rng, value):
    """Often one of the same type, which gets past the checks of shape."""
    alike = {str: _TEXTS + _TIMES, int: _NUMBERS, float: _NUMBERS}.get(type(value))
    return json.dumps(rng.choice(alike)) if alike and rng.random() < 0.6 else rng.choice(_VALUES)


def _places(value, path):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield (here := f"{path}.{key if isinstance(key, str) else '*'}"), value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key], here)


def damaged_bytes(rng, data):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, span = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 4, 40])
        other = rng.randrange(len(data) + 1)
        put = rng.choice([b"", rng.choice(_BYTES), rng.randbytes(span), data[other : other + 60]])
        data = data[:at] if rng.random() < 0.1 else data[:at] + put + data[at + span :]
    return data


def damaged(rng, document):
    if rng.random() < 0.85:
        return damaged_json(rng, document).encode()
    return damaged_bytes(rng, json.dumps(document, indent=1).encode())


def damaged_lines(rng, documents):
    lines = [json.dumps(each).encode() for each in documents]
    at = rng.randrange(len(lines))
    lines[at] = damaged(rng, documents[at])
    return b"\n".join(lines) + b"\n"


def damaged_table(rng, rows):
    rows = [list(row) for row in rows]
    row = rng.choice(rows)
    row[rng.randrange(len(row))] = '"{}"'.format(rng.choice(_VALUES).strip('"').replace('"', '""'))
    text = "".join(",".join(map(str, row)) + "\n" for row in rows).encode()
    return damaged_bytes(rng, text) if rng.random() < 0.4 else text


def fuzz(attempt, rounds):
    """Calls `attempt` with each seed's random numbers, and reports each distinct failure once."""
    failures = {}
    for seed in range(int(rounds * _SCALE)):
        try:
            with _cpu_limit():
                attempt(random.Random(seed))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [each for each in frames if "site-packages" not in each.filename][-3:]
            said = f"Seed {seed}: {str(error)[:400]!a}\n{''.join(traceback.format_list(ours))}"
            words = re.sub(r"[^a-z]", "", str(error)[:60]) * isinstance(error, AssertionError)
            key = type(error), ours[-1].filename, ours[-1].lineno, words
            failures.setdefault(key, f"{type(error).__name__}. {said}")
    assert not failures, "\n".join(failures.values())


@contextmanager
def _cpu_limit():
    def give_up(*_):
        raise AssertionError(f"still busy after {_CPU_S} s of processor time")

    before = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, _CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
