from bayesnb.families.continuous.elliptical import Rounded as Rounded
from bayesnb.families.continuous.elliptical import RoundedElliptical as RoundedElliptical
