"""Which rows are held out, and the classifiers that are fitted to the others."""
