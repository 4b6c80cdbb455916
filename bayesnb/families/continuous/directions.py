from bayesnb.families.continuous.forms.form import Directions as Directions
from bayesnb.families.continuous.forms.form import mean_rows as mean_rows
