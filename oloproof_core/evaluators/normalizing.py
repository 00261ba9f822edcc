"""`normalize: true`: SQuAD's normalisation, less the steps that change what an answer means."""

import re
from functools import cache
from typing import Any, Literal

lazy import regex

from oloproof_core.cleaning import normal

_SIGNS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-") | {"\u2044": "/"})
# NFKC alone would turn 10² into 102, and 1½ into 11/2.
_EXPONENT = re.compile(r"(?<=[0-9])(?=[\u00b2\u00b3\u00b9\u2070\u2074-\u207b])")
_FRACTION = re.compile(r"(?<=[0-9])(?=[\u00bc-\u00be\u2150-\u215e])")
_THOUSANDS = re.compile(r"[1-9](?<![\d.,].)\d{0,2}(?:,\d{3})++(?!,?\d)")
# An article stands before a word, so those in "vitamin A" and "A, B" are kept.
_ARTICLE = re.compile(
    r"""(?<![\w'.-])(?:the|an|a(?!\s++[a-z]\b))\s++(?=[-$."'*(\u201c\u2018]*+\w)"""
)
_PUNCTUATION = r"""
    [\p{P}$^`|~]
    (?<! \d [^\s\d] (?=-?\d) )                          # 1.5, 1/2, 3-7
    (?<! (?<![\w.]) \. (?=\d) )                         # .5
    (?<! (?<![\w-]) - (?=\p{Sc}?\.?\d) )                # -5
    (?<! \b [a-z]{1,2} [-\#] (?![\w-]) )                # A-, C#
    (?<! ! (?==) )                                      # !=
"""
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"


def folded(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    return normal(normal(text, form).casefold())


def normalized(text: str) -> str:
    return _bare(_plain(text))


def _bare(plain: str) -> str:
    """Text that is nothing but punctuation keeps it, so that it does not equal all other such."""
    bare = _unicode(_PUNCTUATION).sub("", _ARTICLE.sub("", plain))
    return " ".join(bare.split() or plain.split())


def phrases(text: str) -> tuple[str, str]:
    """Two forms in which to search for whole words: normalised, and split at punctuation."""
    split = _unicode(_PUNCTUATION).sub(" ", plain := _plain(text))
    one, other = (" ".join(_spaced(each).split()) for each in (_bare(plain), split))
    return f" {one} ", f" {other} "


def words(text: str) -> list[str]:
    """The runs of letters and digits, in any script."""
    found: list[str] = _unicode(r"[\p{L}\p{M}\p{N}]+").findall(_spaced(text))
    return found


def _plain(text: str) -> str:
    if not text.isascii():
        text = _FRACTION.sub(" ", _EXPONENT.sub("^", text))
    text = folded(text, "NFKC").translate(_SIGNS)
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


def _spaced(text: str) -> str:
    """In a script that has no spaces, each character counts as a word."""
    return text if text.isascii() else " ".join(_unicode(f"([{_UNSPACED}])").split(text))


@cache
def _unicode(pattern: str) -> Any:
    return regex.compile(pattern, regex.VERBOSE)
