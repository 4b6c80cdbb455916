"""Spam from a dozen made-up messages: the plug-in classifier is certain, and the Bayesian one knows better."""

from bayesnb import BayesianClassifier, PlugInClassifier

spam = [
    "WIN a free prize now, call today",
    "Free entry: claim your £500 prize",
    "Urgent! Your account has won, call now",
    "Cheap loans, reply YES to claim",
    "Claim your free voucher today",
    "You have won £1000, reply now",
]
ham = [
    "Are you free for lunch today?",
    "Call me when you get home",
    "The meeting has moved to ten",
    "Thanks for dinner, see you soon",
    "Can you pick up milk on your way home?",
    "Running late, start lunch without me",
]
texts, labels = spam + ham, ["spam"] * len(spam) + ["ham"] * len(ham)
new = ["Claim a prize now", "Call me now", "Free tickets for you"]

plug_in = PlugInClassifier(smoothing=0.01).fit(texts, labels)
bayesian = BayesianClassifier(random_state=0).fit(texts, labels)

table = bayesian.predict_table(new)[["probability_spam", "lower_spam", "upper_spam", "unseen"]]
print(table.assign(plug_in=plug_in.predict_proba(new)[:, 1]).set_axis(new).round(3))
print(bayesian.explain(new[:1])[["feature", "evidence"]].round(2))
