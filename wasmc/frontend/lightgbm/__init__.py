"""LightGBM: wrappers, boosters and saved models, all read from the text that LightGBM saves."""
