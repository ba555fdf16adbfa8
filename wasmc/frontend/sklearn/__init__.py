"""Converters for scikit-learn. The registry imports every module here."""
