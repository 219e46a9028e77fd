"""The drawing functions that are part of the public API."""

from streamdet.drawing.pictures import draw_detections, to_display

__all__ = ["draw_detections", "to_display"]
