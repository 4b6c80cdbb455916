"""A text is multinomial over the words of its dictionary: each occurrence of a word counts."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.arrays import Floats, Integers
from bayesnb.families.counts import Cells, merged_by_key
from bayesnb.families.gammas import Gammas
from bayesnb.families.interface import Density, Options
from bayesnb.families.multinomial import Multinomial, MultinomialDensity
from bayesnb.families.words import Dictionary
from bayesnb.labels import Labels
from bayesnb.table import Name, Table


@dataclass(frozen=True)
class WordCounts(Multinomial):
    one_column: ClassVar[bool] = True
    dictionary: Dictionary

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: Options) -> Self:
        dictionary, cells = Dictionary.learn(table, columns[0], options.tokenizer)
        return cls(columns, *cls.tally(cells, labels), dictionary)

    def merge(self, other: Self) -> Self:
        words, total = merged_by_key(self.entries, self.total, other.entries, other.total)
        return type(self)(self.columns, total, self.exposure + other.exposure, replace(self.dictionary, words=words))

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.dictionary.words

    def _density(self, concentration: Floats, strength: float, gammas: Gammas | None) -> Density:
        return WordCountsDensity(self.columns, concentration, self._lengths, strength, gammas, self.dictionary)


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
