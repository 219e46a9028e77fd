"""Bytes to frames and results, and back. Knows no socket and no clock."""
