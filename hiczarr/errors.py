"""Errors that a user can act on. The command line prints them without a traceback."""


class HiczarrError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class InputError(HiczarrError, ValueError):
    """A file, column or option cannot be used as given."""


class StoreError(HiczarrError):
    """A store cannot be reached, opened or written."""


class DamageError(StoreError):
    """Something that a store's log promises is missing or has changed."""


class NewerError(StoreError):
    """A newer hiczarr stored something that this one does not know. It is not damage."""


class ResourceError(HiczarrError):
    """The job does not fit the memory, disk or cluster that it was given."""
