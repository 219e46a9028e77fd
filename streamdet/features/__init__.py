"""From a frame's pixels to the planes that filters correlate with. One module for each kind."""
