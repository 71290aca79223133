"""The one error that users are meant to read."""


class Refusal(Exception):
    """Input that cannot be used. The message names the file or flag, the cause, and what to do."""
