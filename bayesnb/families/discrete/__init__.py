"""The families of flags, categories, counts and words. Their priors are conjugate, so their posteriors are exact."""
