"""The forms that a block's covariances can take."""

from bayesnb.families.continuous.forms.automatic import AUTOMATIC
from bayesnb.families.continuous.forms.factor import FACTOR
from bayesnb.families.continuous.forms.form import DIAGONAL, FULL, TIED, Form

__all__ = ["FORMS", "Form"]

FORMS = {form.name: form for form in (AUTOMATIC, FULL, DIAGONAL, TIED, FACTOR)}
