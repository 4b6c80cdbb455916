"""The forms that a block's covariances can take."""

from dataclasses import dataclass

from bayesnb.core.records import saved


@saved("Form")
@dataclass(frozen=True)
class Form:
    """``tied``: all classes have one covariance. ``correlated``: it has entries off its diagonal."""

    name: str
    tied: bool
    correlated: bool


FORMS = {
    form.name: form
    for form in (
        Form("full", tied=False, correlated=True),
        Form("diagonal", tied=False, correlated=False),
        Form("tied", tied=True, correlated=True),
    )
}
