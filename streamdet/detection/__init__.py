"""From pixels to detections. Knows no socket, metric or file."""
