from bayesnb.families.discrete.family import DiscreteDensity as DiscreteDensity
