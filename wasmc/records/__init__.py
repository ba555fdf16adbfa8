"""Raw records in, predictions out: the schema that a bundle stores, and the encoder that follows it."""
