"""How an unexpected error is named."""

import traceback


def fault(error: BaseException) -> str:
    """Only its kind and place, since a library's own message may quote a document."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename} line {place.lineno}"
