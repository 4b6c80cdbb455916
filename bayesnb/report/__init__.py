"""Pages and files made from what ``bayesnb.evaluation`` found. The words are in ``templates/``."""

from bayesnb.report.canvas import save_figure
from bayesnb.report.gallery import figures
from bayesnb.report.pages import notebook, page
from bayesnb.report.tables import latex

__all__ = ["figures", "latex", "notebook", "page", "save_figure"]
