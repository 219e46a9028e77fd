"""The stages of detection. `search` runs them in order, and `detector` is the way in."""
