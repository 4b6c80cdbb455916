"""What was found, in words: the verdict and the methods paragraph."""
