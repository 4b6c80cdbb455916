"""The families of flags, categories, counts and words, whose posteriors are known."""
