"""The exceptions that sz3_split raises. Each message is complete enough to show to a user."""


class Error(Exception):
    """A job could not be done. The base of every exception raised here."""


class UsageError(Error, ValueError):
    """The arguments contradict each other or the input."""


class DamageError(Error):
    """A container or stream is damaged, cut short or not one of ours."""


class StorageError(Error, OSError):
    """A file could not be read or written, or changed while in use."""


class DeviceError(Error):
    """The GPU, or software that it needs, is missing or failed."""


class InterruptedJobError(Error):
    """A signal, a lost process or a doubt about the input ended the job. It can be resumed."""
