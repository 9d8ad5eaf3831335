"""The error that users can act on."""


class InputError(ValueError):
    """The frames, a file or a setting cannot be used. The message says why and what to do."""
