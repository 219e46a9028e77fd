"""Pictures and videos as users have them, read at full depth."""

from streamdet.media.files import FileFrame, read_frames
from streamdet.media.images import decode_image, read_image

__all__ = ["FileFrame", "decode_image", "read_frames", "read_image"]
