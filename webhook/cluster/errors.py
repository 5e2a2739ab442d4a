"""What can go wrong between podrank and the API server."""


class ClusterError(Exception):
    """A call that failed. `status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
