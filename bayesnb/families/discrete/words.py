"""The two families of texts, which are naive Bayes over the words of a dictionary learned from the training rows.

``word_counts`` is multinomial: every occurrence of a word counts. ``word_presence`` is Bernoulli: each word of the
dictionary is present or absent, and both count. A word that is not in the dictionary is ignored.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.core.text import letter_runs, tokenize
from bayesnb.families.discrete.bernoulli import Bernoulli, BernoulliDensity
from bayesnb.families.discrete.counts import Cells, best_strength, merged_by_key, rising_sum
from bayesnb.families.discrete.family import Counts, DiscreteDensity
from bayesnb.families.discrete.multinomial import Multinomial, MultinomialDensity
from bayesnb.families.interface import SummaryOptions, Tokenizer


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
    """The sorted words, and the tokenizer setting (``rule``) that splits a text into words."""

    words: tuple[str, ...]
    rule: Tokenizer

    def read(self, table: Table, column: Name) -> Cells:
        """A column's counts. Words that are not in the dictionary are counted as unseen."""
        return self.count(_documents(table, column, self.rule))

    def write(self, counts: sparse.csr_array) -> NDArray[np.object_]:
        """(rows, 1): texts with the given counts."""
        words = np.array(self.words, dtype=object)
        bounds = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
        texts = [" ".join(np.repeat(words[counts.indices[a:b]], counts.data[a:b].astype(int))) for a, b in bounds]
        return np.array(texts, dtype=object)[:, None]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.words, dtype=object)

    def count(self, documents: list[list[str] | None]) -> Cells:
        """The counts of texts that are already split into words. ``None`` is a gap."""
        entry = self._index.get_indexer(pd.Index(chain.from_iterable(filter(None, documents)), dtype=object))
        row = np.repeat(np.arange(len(documents)), [len(document or ()) for document in documents])
        known = entry >= 0
        values = sparse.csr_array((np.ones(known.sum()), (row[known], entry[known])), (len(documents), len(self.words)))
        observed = np.array([document is not None for document in documents], dtype=bool)
        return Cells(values, None, observed, np.bincount(row[~known], minlength=len(documents)))


@dataclass(frozen=True)
class OfWords(Counts):
    """A mixin that applies a family of counts to one text column. The entries are the ``dictionary``'s words."""

    one_column: ClassVar[bool] = True
    dictionary: Dictionary

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        documents = _documents(table, columns[0], options.tokenizer)
        words = sorted(set(chain.from_iterable(filter(None, documents))))
        dictionary = Dictionary(tuple(words), options.tokenizer)
        return cls(columns, *cls.tally(dictionary.count(documents), labels), dictionary)

    def merge(self, other: Self) -> Self:
        words, total = merged_by_key(self.dictionary.words, self.total, other.dictionary.words, other.total)
        return type(self)(self.columns, total, self.exposure + other.exposure, replace(self.dictionary, words=words))


class _OfWordsDensity(DiscreteDensity):
    """The matching mixin for a density: it reads texts, and simulates texts."""

    dictionary: Dictionary

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.dictionary.words

    def encode(self, table: Table) -> Cells:
        return self.dictionary.read(table, self.columns[0])

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        return self.dictionary.write(super().simulate(codes, draw, rng))  # type: ignore[safe-super]


@saved("WordCounts")
@dataclass(frozen=True)
class WordCounts(OfWords, Multinomial):
    def _density(self, concentration: Floats, strength: float) -> MultinomialDensity:
        return WordCountsDensity(**vars(super()._density(concentration, strength)), dictionary=self.dictionary)


@saved("WordCountsDensity")
@dataclass(frozen=True)
class WordCountsDensity(_OfWordsDensity, MultinomialDensity):
    dictionary: Dictionary


@saved("WordPresence")
@dataclass(frozen=True)
class WordPresence(OfWords, Bernoulli):
    by_column: ClassVar[bool] = False

    def _best_strength(self) -> Floats:
        """Nearly every word is absent from nearly every text, so absences and presences get separate pseudo-counts."""
        counts = self._counts
        absent, present, texts = map(rising_sum, (counts[..., 0], counts[..., 1], counts.sum(axis=-1)))
        return best_strength(lambda b, a: absent(b) + present(a) - texts(a + b), parameters=2)

    def _density(self, concentration: Floats, strength: Any) -> BernoulliDensity:
        return WordPresenceDensity(**vars(super()._density(concentration, strength)), dictionary=self.dictionary)


@saved("WordPresenceDensity")
@dataclass(frozen=True)
class WordPresenceDensity(_OfWordsDensity, BernoulliDensity):
    dictionary: Dictionary

    def encode(self, table: Table) -> Cells:
        return super().encode(table).presences()


def _documents(table: Table, column: Name, tokenizer: Tokenizer) -> list[list[str] | None]:
    """Each row's words, or ``None`` for a gap."""
    split = splitter(tokenizer)
    texts = table.series(column)
    return [
        None if gap else [str(word) for word in split(text.decode() if isinstance(text, bytes) else str(text))]
        for text, gap in zip(texts.tolist(), texts.isna().tolist(), strict=True)
    ]
