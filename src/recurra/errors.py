"""The error that users are meant to read."""


class InputError(ValueError):
    """A fault in the user's data or options. The message names the cause and, where there is one, the fix."""
