"""The recipe for rigid objects: normalised correlation on a fine plane, with a filter a view."""
