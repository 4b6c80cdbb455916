from bayesnb.families.continuous.moments import Rows as Rows
