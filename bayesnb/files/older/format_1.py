"""From format 1, whose hierarchical prior had no ``separation``."""

from bayesnb.core.records import Upgrade

UPGRADES: dict[str, Upgrade] = {"Hierarchical": lambda fields: ("Hierarchical", {"separation": None} | fields)}
