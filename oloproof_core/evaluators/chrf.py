"""chrF (Popović, 2015) with sacreBLEU's defaults. Counting in arrays is several times as fast."""

import numpy as np

_LONGEST, _BETA = 6, 2
_CODE_POINTS = 0x110000


def chrf(answer: str, reference: str) -> float:
    """The F-score of the runs of characters that the two share, spaces aside, from 0 to 1."""
    said, wanted = ("".join(text.split()) for text in (answer, reference))
    characters = np.frombuffer((said + wanted).encode("utf-32-le", "surrogatepass"), np.uint32)
    # A number for the run that starts at each place, which is the same for equal runs.
    runs = np.zeros(len(characters), np.int64)
    precision = recall = 0.0
    orders = min(_LONGEST, len(said), len(wanted))
    for skipped in range(orders):
        longer = runs[: len(characters) - skipped] * _CODE_POINTS + characters[skipped:]
        kinds, runs = np.unique(longer, return_inverse=True)
        sides = runs[: len(said) - skipped], runs[len(said) :]
        shared = int(np.minimum(*(np.bincount(each, minlength=len(kinds)) for each in sides)).sum())
        precision += shared / len(sides[0])
        recall += shared / len(sides[1])
    if not precision:
        return 0.0
    precision, recall = precision / orders, recall / orders
    return (1 + _BETA**2) * precision * recall / (_BETA**2 * precision + recall)
