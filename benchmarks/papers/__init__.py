"""The two papers' experiments, one module each."""
