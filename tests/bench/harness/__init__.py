"""Builds, checks and times the cases that the suites list."""
