"""A text is multinomial over the words of its dictionary: each occurrence of a word counts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import Cells
from bayesnb.families.discrete.gammas import Gammas
from bayesnb.families.discrete.multinomial import Multinomial, MultinomialDensity
from bayesnb.families.discrete.words import Dictionary, OfWords
from bayesnb.families.interface import Density, SummaryOptions


@saved("WordCounts")
@dataclass(frozen=True)
class WordCounts(OfWords, Multinomial):
    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        dictionary, cells = Dictionary.learn(table, columns[0], options.tokenizer)
        return cls(columns, *cls.tally(cells, labels), dictionary)

    def _density(self, concentration: Floats, strength: float, gammas: Gammas | None) -> Density:
        return WordCountsDensity(self.columns, concentration, self._lengths, strength, gammas, self.dictionary)


@saved("WordCountsDensity")
@dataclass(frozen=True)
class WordCountsDensity(MultinomialDensity):
    dictionary: Dictionary

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.dictionary.words

    def encode(self, table: Table) -> Cells:
        return self.dictionary.read(table, self.columns[0])

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        return self.dictionary.write(super().simulate(codes, draw, rng))
