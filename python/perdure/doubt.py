"""Tells a timeout or a lost connection from other exceptions, whichever library raised it.

Libraries share no base class for these, so this goes by what an exception calls itself.
"""

import re
import socket

from perdure.errors import OutcomeUnknownError

_LOST_CLASS = re.compile(
    r"Timeout|TimedOut|Deadline|[Cc]onnect|Transport|Network|Protocol"
    r"|IncompleteRead|PayloadError|EOF"
)
# Database drivers and gRPC have one class for many faults.
_LOST_MESSAGE = re.compile(
    r"time[d ]*out|deadline.exceeded|disconnected|gone away|broken pipe|EOF detected"
    r"|(lost|closed|terminating)( the)? connection|communication link"
    r"|(connection|socket)( \w+){0,2} (lost|closed|reset|aborted|terminated)",
    re.IGNORECASE,
)
# Such as httpx's ConnectError and requests' ConnectionError, which wrap a failure to connect.
_CONNECTING_CLASS = re.compile(r"(Connect|Connection|Connector|DNS|Resolution)Error$")
_NEVER_CONNECTED = (ConnectionRefusedError, socket.gaierror)


def with_causes(error: BaseException) -> list[BaseException]:
    found = [error]
    for each in found:
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for cause in (each.__cause__, each.__context__, *members, *each.args):
            if isinstance(cause, BaseException) and not any(cause is known for known in found):
                found.append(cause)
    return found


def _says_so(error: BaseException) -> bool:
    if isinstance(error, _NEVER_CONNECTED):
        return False
    if any(_LOST_CLASS.search(kind.__name__) for kind in type(error).__mro__):
        return True
    # The messages of these quote the caller's own names and values.
    is_about_arguments = isinstance(error, ValueError | TypeError | LookupError)
    return not is_about_arguments and bool(_LOST_MESSAGE.search(str(error)))


def left_a_request_open(error: BaseException) -> bool:
    """Whether `error`, or one that led to it, leaves a request that may have arrived or may yet."""
    errors = with_causes(error)
    if any(isinstance(each, _NEVER_CONNECTED) for each in errors):
        errors = [each for each in errors if not _CONNECTING_CLASS.search(type(each).__name__)]
    return any(isinstance(each, OutcomeUnknownError) or _says_so(each) for each in errors)
