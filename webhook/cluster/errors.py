"""What can go wrong between podrank and the API server."""


class ClusterError(Exception):
    """A call that failed. `status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """The seconds for which the API server asked to be left alone."""


class AnswerTooLarge(ClusterError):
    """An answer that passed the size its caller allows, and was not read to its end."""
