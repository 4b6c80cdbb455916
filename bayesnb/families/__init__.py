"""The likelihood families.

A table's columns are divided into blocks, each with one family. Given the class the blocks are independent, so their
log densities add.
"""

from bayesnb.families.continuous.gaussian import Gaussian, StudentT
from bayesnb.families.discrete.bernoulli import Bernoulli
from bayesnb.families.discrete.categorical import Categorical
from bayesnb.families.discrete.multinomial import Multinomial
from bayesnb.families.discrete.poisson import Poisson
from bayesnb.families.discrete.words import WordCounts, WordPresence
from bayesnb.families.interface import Family

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "student_t": StudentT,
    "bernoulli": Bernoulli,
    "categorical": Categorical,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "word_counts": WordCounts,
    "word_presence": WordPresence,
}


def family_of(statistics: Family) -> str:
    """The name under which a block's family is registered."""
    return next(name for name, family in FAMILIES.items() if type(statistics) is family)
