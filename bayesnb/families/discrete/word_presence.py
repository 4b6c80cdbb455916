"""A text is Bernoulli over the words of its dictionary: each word is present or absent, and both count."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.bernoulli import Bernoulli, BernoulliDensity, presences
from bayesnb.families.discrete.counts import Cells, best_strength, rising_sum
from bayesnb.families.discrete.gammas import Gammas
from bayesnb.families.discrete.words import Dictionary, OfWords
from bayesnb.families.interface import Density, SummaryOptions


@saved("WordPresence")
@dataclass(frozen=True)
class WordPresence(OfWords, Bernoulli):
    by_column: ClassVar[bool] = False

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        dictionary, cells = Dictionary.learn(table, columns[0], options.tokenizer)
        return cls(columns, *cls.tally(presences(cells), labels), dictionary)

    def _pseudo_counts(self, outcomes: Floats) -> Floats:
        """Nearly every word is absent from nearly every text, so the two pseudo-counts are chosen apart."""
        absent, present, texts = (rising_sum(n) for n in (outcomes[..., 0], outcomes[..., 1], outcomes.sum(axis=-1)))
        return best_strength(lambda b, a: absent(b) + present(a) - texts(a + b), parameters=2)

    def _density(self, concentration: Floats, strength: Floats, gammas: Gammas | None) -> Density:
        return WordPresenceDensity(self.columns, concentration, strength, gammas, self.dictionary)


@saved("WordPresenceDensity")
@dataclass(frozen=True)
class WordPresenceDensity(BernoulliDensity):
    dictionary: Dictionary

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.dictionary.words

    def encode(self, table: Table) -> Cells:
        return presences(self.dictionary.read(table, self.columns[0]))

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        return self.dictionary.write(super().simulate(codes, draw, rng))
