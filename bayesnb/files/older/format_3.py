"""From format 3."""

from bayesnb.core.records import Upgrade

UPGRADES: dict[str, Upgrade] = {}
