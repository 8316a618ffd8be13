"""The error for bad files and options."""


class InputError(ValueError):
    """A file or an option cannot be used. The message names the place and the cause."""
