"""What was found, in words: the verdict and the methods paragraph."""

from typing import NamedTuple

# The topics that someone who must act on the predictions reads first. The others are for the statistician.
LEADING = ("classes", "scores", "calibration", "base_rate", "cutoff", "subgroups", "classifiers", "plug_in", "evidence")


class Finding(NamedTuple):
    """One sentence of the verdict.

    Attributes
    ----------
    outcome : a word or two, for programs
    remedy : what to do about it, if anything
    reason : the finding as a clause, which the verdict's first sentence may quote
    urgent : whether a check of the model failed in a way that affects the predictions
    """

    topic: str
    outcome: str
    sentence: str
    remedy: str = ""
    reason: str = ""
    urgent: bool = False

    @property
    def is_leading(self) -> bool:
        """Whether it belongs on a report's first screen."""
        return self.topic in ("use", *LEADING, "next") or self.urgent
