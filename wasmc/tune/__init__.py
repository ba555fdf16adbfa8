"""Autotuning: a measured search for faster schedules, with a learned cost model and a cache."""
