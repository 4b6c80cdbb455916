"""What the competitors are called in tables, figures and the verdict."""

BAYESIAN = "Bayesian"
ALONE = "Bayesian, model alone"
LABELLED_ONLY = "Bayesian, labelled rows only"
OTHER_PREDICTIVE = {"mean": "Bayesian, joint predictive", "joint": "Bayesian, mean predictive"}
PLUG_IN, REGULARISED, LOGISTIC, BASE_RATE = "plug-in", "regularised plug-in", "logistic regression", "base rate"

VARIANTS = (BAYESIAN, ALONE, *OTHER_PREDICTIVE.values(), LABELLED_ONLY)
COMPETITORS = (*VARIANTS, PLUG_IN, REGULARISED, LOGISTIC, BASE_RATE)

MODEL = "model"  # The one classifier of an assessment.
TREAT_ALL, TREAT_NONE = "treat all", "treat none"  # The policies beside which a decision curve is drawn.
