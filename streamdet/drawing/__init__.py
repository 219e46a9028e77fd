"""Frames, detections and text as pictures for people."""
