"""Text as counts of the words in a dictionary that is learned from the training rows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core.errors import InputError
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.core.text import letter_runs, tokenize
from bayesnb.families.discrete.counts import Cells, Counts, merged_by_key
from bayesnb.families.interface import Tokenizer


def splitter(tokenizer: Tokenizer) -> Callable[[str], Iterable[str]]:
    """The function that a ``tokenizer`` setting stands for. Any other string is a regular expression for one word."""
    if callable(tokenizer):
        return tokenizer
    if tokenizer is None or tokenizer == "letter_runs":
        return letter_runs if tokenizer else tokenize
    try:
        pattern = re.compile(tokenizer)
    except (re.error, TypeError) as error:
        raise InputError(f"tokenizer must be a function or a regular expression, not {tokenizer!r}: {error}.") from None
    return lambda text: [match.group() for match in pattern.finditer(text)]


@saved("Dictionary")
@dataclass(frozen=True)
class Dictionary:
    """Sorted words, and the way to find them in a text."""

    words: tuple[str, ...]
    rule: Tokenizer

    @classmethod
    def learn(cls, table: Table, column: Name, tokenizer: Tokenizer) -> tuple["Dictionary", Cells]:
        """The dictionary of a column, and the column's counts."""
        documents = _documents(table, column, tokenizer)
        dictionary = cls(tuple(sorted(set(chain.from_iterable(filter(None, documents))))), tokenizer)
        return dictionary, dictionary._count(documents)

    def read(self, table: Table, column: Name) -> Cells:
        """A column's counts. Words that are not in the dictionary are counted apart."""
        return self._count(_documents(table, column, self.rule))

    def write(self, counts: sparse.csr_array) -> NDArray[np.object_]:
        """(rows, 1): texts with the given counts."""
        words = np.array(self.words, dtype=object)
        bounds = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
        texts = [" ".join(np.repeat(words[counts.indices[a:b]], counts.data[a:b].astype(int))) for a, b in bounds]
        return np.array(texts, dtype=object)[:, None]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.words, dtype=object)

    def _count(self, documents: list[list[str] | None]) -> Cells:
        entry = self._index.get_indexer(pd.Index(chain.from_iterable(filter(None, documents)), dtype=object))
        row = np.repeat(np.arange(len(documents)), [len(document or ()) for document in documents])
        known = entry >= 0
        values = sparse.csr_array((np.ones(known.sum()), (row[known], entry[known])), (len(documents), len(self.words)))
        observed = np.array([document is not None for document in documents], dtype=bool)
        return Cells(values, None, observed, np.bincount(row[~known], minlength=len(documents)))


@dataclass(frozen=True)
class OfWords(Counts):
    """Makes a family of counts into one of a text column, whose entries are the words of its ``dictionary``."""

    one_column: ClassVar[bool] = True
    dictionary: Dictionary

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.dictionary.words

    def merge(self, other: Self) -> Self:
        words, total = merged_by_key(self.entries, self.total, other.entries, other.total)
        return type(self)(self.columns, total, self.exposure + other.exposure, replace(self.dictionary, words=words))


def _documents(table: Table, column: Name, tokenizer: Tokenizer) -> list[list[str] | None]:
    split = splitter(tokenizer)
    texts = table.series(column)
    return [
        None if gap else [str(word) for word in split(text.decode() if isinstance(text, bytes) else str(text))]
        for text, gap in zip(texts.tolist(), texts.isna().tolist(), strict=True)
    ]
