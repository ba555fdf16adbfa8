"""Element types, symbolic sizes, errors and limits: what every stage shares."""
