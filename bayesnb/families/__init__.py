"""The likelihood families. A table is a list of blocks of columns, one family each, whose log densities add."""

from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.continuous.student_t import StudentT
from bayesnb.families.discrete.bernoulli import Bernoulli
from bayesnb.families.discrete.categorical import Categorical
from bayesnb.families.discrete.multinomial import Multinomial
from bayesnb.families.discrete.poisson import Poisson
from bayesnb.families.discrete.word_counts import WordCounts
from bayesnb.families.discrete.word_presence import WordPresence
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
