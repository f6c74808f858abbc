"""What the client raises. A session that fails or waits is a result, and not one of these."""


class PerdureError(Exception):
    """`status` is the HTTP status, if the server gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class BadInputError(PerdureError):
    """The request or the agent was refused, and nothing was done."""


class NotFoundError(PerdureError):
    """There is no such session or agent."""


class ConflictError(PerdureError):
    """The session is running elsewhere, or has moved away."""


class UnavailableError(PerdureError):
    """The server cannot be started or reached, or is stopping. Sessions can be resumed."""


class ToolError(Exception):
    """Raised by a tool that has done nothing. The call fails, and the model is told the message."""


class OutcomeUnknownError(Exception):
    """Raised by a tool that may have acted. The call is settled as it is after a crash."""


def error_for(status: int, message: str) -> PerdureError:
    kinds: dict[int, type[PerdureError]] = {
        400: BadInputError,
        404: NotFoundError,
        409: ConflictError,
        413: BadInputError,
        422: BadInputError,
        429: UnavailableError,
        503: UnavailableError,
    }
    return kinds.get(status, PerdureError)(message, status)
