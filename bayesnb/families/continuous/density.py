from bayesnb.families.continuous.elliptical import ContinuousDensity as ContinuousDensity
from bayesnb.families.continuous.elliptical import Simulator as Simulator
