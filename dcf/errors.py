"""Failures that users can act on. The command line prints them without a traceback."""


class DcfError(Exception):
    """Says what was found, what was needed and what to do."""


class InputError(DcfError, ValueError):
    """A file, a frame or a setting cannot be used as given."""


class StoreError(DcfError):
    """A store, model or checkpoint is missing, damaged, or may not be replaced."""


class ResourceError(DcfError):
    """The job does not fit the memory budget, or the cluster cannot run it."""
