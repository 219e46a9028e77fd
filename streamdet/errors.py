"""The one exception that means the user's input is at fault, not streamdet."""


class InputError(ValueError):
    """A bad file, frame or setting. The message names the place, the cause and the remedy."""
