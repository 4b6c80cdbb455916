"""The families of measurements, in which a class is an elliptical cloud."""
