"""The likelihood families. A table is a list of blocks of columns, one family each, whose log densities add."""

from bayesnb.families.bernoulli import Bernoulli
from bayesnb.families.categorical import Categorical
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.interface import Family
from bayesnb.families.multinomial import Multinomial
from bayesnb.families.poisson import Poisson
from bayesnb.families.student_t import StudentT
from bayesnb.families.word_counts import WordCounts
from bayesnb.families.word_presence import WordPresence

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
