"""One sentence of the verdict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """``outcome`` is a word or two for programs. ``remedy`` is what to do about it, if anything.

    ``reason`` is the finding in a clause, for the verdict's first sentence. A check of the model is ``urgent`` if it
    failed in a way that bears on the predictions.
    """

    topic: str
    outcome: str
    sentence: str
    remedy: str = ""
    reason: str = ""
    urgent: bool = False
