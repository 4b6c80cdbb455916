"""Text: splitting it into words, telling free text from categories, and fitting a user's names into a page."""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import accumulate, chain

import numpy as np
import pandas as pd

_BY_CHARACTER = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Kana and Han
_BY_PAIR = (  # The letters and marks of Thai, Lao, Burmese and Khmer, which put no spaces between words.
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u0edc-\u0edf\u1000-\u103f\u1050-\u108f\u1780-\u17d3\u17d7\u17dc\u17dd"
)
_UNSPACED_RUN = re.compile(f"[{_BY_PAIR}]+")
_UNSPACED = re.compile(f"[{_BY_CHARACTER}{_BY_PAIR}]")
_SAMPLE = 500  # Distinct values that are inspected, which bounds the time spent on a column of long texts.


@cache
def _token() -> re.Pattern[str]:
    """The pattern of a word. It adds combining marks to ``\\w``, or most words of Hindi or Tamil would be split."""
    categories = [(chr(code), unicodedata.category(chr(code))) for code in range(0x20000)]
    marks = "".join(character for character, category in categories if category[0] == "M")
    symbols = "".join(character for character, category in categories if category in ("Sc", "So"))
    letter = rf"[^\W{_BY_CHARACTER}]"
    return re.compile(rf"{letter}+(?:(?![\0-\x7f])[{marks}]+{letter}*)*|[{_BY_CHARACTER}]|(?![ -#%-~])[{symbols}]")


_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def letter_runs(text: str) -> list[str]:
    """Case-folded runs of letters and digits; each currency sign, pictogram and Han or kana character alone.

    >>> letter_runs("WIN £100 now, Straße! हिन्दी 中文")
    ['win', '£', '100', 'now', 'strasse', 'हिन्दी', '中', '文']
    """
    return _token().findall(unicodedata.normalize("NFKC", text).casefold())


def tokenize(text: str) -> list[str]:
    """Like ``letter_runs``, except that Thai, Lao, Burmese and Khmer give each pair of neighbouring characters.

    >>> tokenize("Thai อาหาร")
    ['thai', 'อา', 'าห', 'หา', 'าร']
    """
    if text.isascii():
        return letter_runs(text)
    text = unicodedata.normalize("NFKC", text)
    pairs = [run[i : i + 2] for run in _UNSPACED_RUN.findall(text) for i in range(max(len(run) - 1, 1))]
    return letter_runs(_UNSPACED_RUN.sub(" ", text)) + pairs


def storable(text: str) -> str:
    """The text with each NUL and lone surrogate escaped, since neither netCDF nor Arrow can hold them.

    >>> print(storable("é\\0\\ud800"))
    é\\x00\\ud800
    """
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def is_free_text(distinct: list[str], rows: int) -> bool:
    """Whether a column with these ``distinct`` values in so many ``rows`` is better read as words than as categories.

    It is if the values are long and seldom repeat, or if they are phrases, each seen a few times, that share words.

    >>> titles = [f"{rank} {job}" for rank in ("junior", "senior", "head") for job in ("cook", "nurse", "clerk", "vet")]
    >>> is_free_text(titles, rows=60), is_free_text(titles, rows=6000)
    (True, False)
    """
    if not distinct:
        return False
    # Codes such as "PAL-07-08" have several tokens too, but neither spaces nor an unspaced script.
    texts = [tokenize(text) if " " in text.strip() or _UNSPACED.search(text) else [text] for text in some_of(distinct)]
    length = np.mean([len(words) for words in texts])
    if (len(distinct) > 50 or len(distinct) > rows / 2) and length > (2 if len(distinct) < rows else 1.5):
        return True
    uses = Counter(chain.from_iterable(map(set, texts)))
    # A word that is in every value, as in "Ward 3" and "Ward 7", carries no information, so it does not count.
    sharing = np.mean([any(1 < uses[word] < len(texts) for word in words) for words in texts])
    return bool(10 < len(distinct) > rows / 20 and length > 1.5 and sharing > 0.5)


def some_of(texts: list[str]) -> list[str]:
    """At most ``_SAMPLE`` of the texts, chosen by their hashes so that their order does not matter."""
    if len(texts) <= _SAMPLE:
        return texts
    encoded = np.array([text.encode(errors="surrogatepass") for text in texts], dtype=object)
    return [texts[i] for i in np.argpartition(pd.util.hash_array(encoded, categorize=False), _SAMPLE)[:_SAMPLE]]


def printable(text: str) -> str:
    """Put a space for each control character and lone surrogate, which neither LaTeX nor HTML can hold."""
    return _UNPRINTABLE.sub(" ", text)


def short(name: object, most: int = 28) -> str:
    """Shorten a name to fit a plot, and drop the control characters that SVG cannot hold.

    >>> short("a\\tvery long name of a column", 12)
    'a very…olumn'
    >>> short("一二三四五六七八九十", 12)
    '一二三…九十'
    """
    text = "".join(character if character.isprintable() else " " for character in str(name))
    if width(text) <= most:
        return text
    head, tail = (
        sum(reach <= room for reach in accumulate(map(width, letters[: 4 * most])))
        for letters, room in ((text, most // 2), (text[::-1], most - most // 2 - 1))
    )
    return f"{text[:head]}…{text[len(text) - tail :]}"


def width(text: str) -> int:
    """The width of a text in letters. A Han character takes two, and a combining mark none."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if unicodedata.category(c) != "Mn")
