"""Readies a finished graph for the Predictor and for converters, as it is saved."""
