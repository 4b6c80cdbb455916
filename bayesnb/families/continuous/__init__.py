"""The families of measurements: Gaussian and Student-t classes."""
