"""The demo: a simulated sensor, the real daemon, and a score against the truth."""
