"""XGBoost: wrappers, boosters and saved models, all read from the document that XGBoost saves."""
