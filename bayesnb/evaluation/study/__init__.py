"""A study: the same classifiers on a ladder of training sizes, on one table or many."""
