"""A live exception, as the text that a log of it would hold."""

from __future__ import annotations

MESSAGE_LIMIT = 20_000
CHAIN_LIMIT = 10


def chain(error: BaseException) -> list[BaseException]:
    """The exceptions that a traceback shows, oldest first."""
    links: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(links) < CHAIN_LIMIT:
        links.insert(0, link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return links


def describe(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:  # its `__str__` is broken, which is no fault of ours
        message = ""
    if len(message) > 2 * MESSAGE_LIMIT:  # TensorFlow puts the cause after a long stack
        message = f"{message[:MESSAGE_LIMIT]}\n{message[-MESSAGE_LIMIT:]}"
    return f"{type(error).__name__}: {message}"
