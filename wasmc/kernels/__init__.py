"""Kernel templates and their schedules."""
