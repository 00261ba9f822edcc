"""Numbers in prose and in a table's cells, so that 7 matches 7.0 but is not found in 170."""

import re
from decimal import Decimal
from fractions import Fraction
from sys import float_info

from oloproof_core.errors import CallFailed
from oloproof_core.jsondata import Json, as_text

_NUMERAL = re.compile(
    r"""
    (?= [-\u2212\u2013.\d] )  # only for speed: most places in prose fail here
    (?: (?<![A-Za-z\d%)\]-]) (?P<minus>[-\u2212\u2013]) (?P<currency>[$€£¥₹])? )?  # not 3-7
    (?P<digits>
        (?: (?<![\w.]) \. )? \d++
        (?: [.,]\d++ | ['\u2019\u00a0\u2009\u202f]\d{3}(?!\d) )*+
        (?: [eE][-+]?\d{1,3}(?!\w) )?
    )
    """,
    re.VERBOSE,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[^\d.eE]\d{3})++(?:\.\d+)?")
_INDIAN = re.compile(r"[1-9]\d?(?:,\d\d(?=,))++,\d{3}(?:\.\d+)?")
_PLAIN = re.compile(r"(?!0\d)\d*+(?:\.\d++)?(?:[eE][-+]?\d+)?")
# What makes a numeral part of a code, a fraction or a time: B7, 1/7, 7:30.
_JOINED_BEFORE = re.compile(r"(?<=[A-Za-z])|(?<=\d[/:])")
_JOINED_AFTER = re.compile(r"[/:]\d")

_MOST_CHARS = 1000  # of one number
_LAST_DIGIT = re.compile(r".*\d", re.DOTALL)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?[\d.]++)\}\{([\d.]++)\}")
_LATEX_COMMA = re.compile(r"\{,\}|,\\!|\\,(?=\d{3})")
_JOINT = re.compile(r"[/:]|\^\{?")
# The end of a name or a unit: B7, CO2, cm^2, x_1.
_IN_A_NAME = re.compile(r"[A-Za-z](?:[_^]\{?)?\Z|[)}]\^\{?\Z")
_SPACED_FRACTION = re.compile(r"(?<=\d) / (?=\d)")
_DRESSING = re.compile(r"\A\+|(?<![^-+\u2212])[$€£¥₹] ?|(?: ?[%$€])?\.?\Z")

_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?", re.ASCII)
_LOCAL_NUMBER = re.compile(r"[-+]?\d[\d.\s]*,[\d,.]+", re.ASCII)


def as_number(value: Json) -> str | None:
    """The shortest spelling of a number, or of text that is nothing but one."""
    numeral = _NUMERAL.fullmatch(as_text(value).strip())
    if not numeral or numeral["currency"]:
        return None
    spellings = _spellings(numeral)
    return spellings[0] if len(spellings) == 1 else None


def numbers_in(text: str) -> set[str]:
    """Those that stand alone, each in its shortest spelling."""
    return {
        spelling
        for numeral in _NUMERAL.finditer(text)
        if not _JOINED_BEFORE.match(text, numeral.start())
        and not _JOINED_AFTER.match(text, numeral.end())
        for spelling in _spellings(numeral)
    }


def number_of(value: Json) -> Fraction | None:
    """The exact value of a number, or of text such as "$4,200", "64.00", "15%" or "1/5"."""
    if len(text := as_text(value).strip()) > _MOST_CHARS:
        return None
    above, slash, below = _DRESSING.sub("", _without_latex(text).strip("*")).partition("/")
    try:
        number = Fraction(as_number(above) or "")
        number /= Fraction(as_number(below) or "") if slash else 1
    except ValueError, ZeroDivisionError:
        return None
    return number if abs(number) <= float_info.max else None


def last_number(text: str) -> str | None:
    """In its shortest spelling. A fraction, time or power stays whole, so 1/5 is never 5."""
    if not (through := _LAST_DIGIT.match(text)):
        return None
    start = max(0, through.end() - _MOST_CHARS)
    tail = _SPACED_FRACTION.sub("/", _without_latex(text[start : through.end() + 2]))
    last, end = None, None
    for numeral in _NUMERAL.finditer(tail):
        spelling = _spellings(numeral)[-1]
        if end is not None and _JOINT.fullmatch(tail, end, numeral.start()):
            last, end = last and last + tail[end] + spelling, numeral.end()
        elif not _IN_A_NAME.search(tail, max(0, numeral.start() - 3), numeral.start()):
            is_cut = start and numeral.start() <= 1
            last, end = None if is_cut else spelling, numeral.end()
    return last


def _without_latex(text: str) -> str:
    return _LATEX_FRACTION.sub(r"\1/\2", _LATEX_COMMA.sub(",", text)).replace("\\$", "$")


def bracket_numbers(text: str) -> str:
    """With marks around each number, so that no part of the text can match a part of one."""

    def bracketed(numeral: re.Match[str]) -> str:
        numbers = ",".join(f"\2{each}\3" for each in _spellings(numeral))
        return f"{numeral['currency'] or ''}{numbers}"

    return _NUMERAL.sub(bracketed, text)


def _spellings(numeral: re.Match[str]) -> list[str]:
    """Several for a list such as 2,3,5. What is no plain number, such as 1.2.7, stays whole."""
    digits = numeral["digits"]
    if _GROUPED.fullmatch(digits) or _INDIAN.fullmatch(digits):
        digits = re.sub(r"[^\d.]", "", digits)
    first, *rest = map(_shortest, digits.split(",") if digits.count(",") > 1 else [digits])
    return [f"-{first}" if numeral["minus"] else first, *rest]


def _shortest(digits: str) -> str:
    if not _PLAIN.fullmatch(digits):
        return digits
    written = f"{Decimal(digits):f}"
    return written.rstrip("0").rstrip(".") if "." in written else written


def read_like(value: Json, other: Json) -> Json:
    """`value` as the number or boolean that it spells, if that is what `other` is."""
    if not (isinstance(value, str) and isinstance(other, int | float)):
        return value
    cell = value.strip().lower()
    if isinstance(other, bool):
        return _BOOLEANS.get(cell, value)
    if _LOCAL_NUMBER.fullmatch(cell):
        raise CallFailed("ambiguous_number", f"the comma in {value[:40]!r} could mean two things")
    if not _NUMBER.fullmatch(cell):
        return value
    # A float would round a long whole number.
    return Decimal(cell) if isinstance(other, int) else float(cell)
