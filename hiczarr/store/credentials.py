"""Keeping secrets out of provenance and messages."""

import re

_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*://)(?:[^/\s]*@|[^/\s@]*:[^\s@]*@(?=[^/\s]*/))?")
_QUERY = re.compile(r"(?<=://)([^\s?#]*)[?#][^\s@]*")


def redact(text: str) -> str:
    """Remove the login and the query from every URL in the text."""
    return _QUERY.sub(r"\1", _URL.sub(r"\g<scheme>", text))
