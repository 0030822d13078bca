"""Keeping secrets out of provenance and messages."""

import re

# A login ends at the host's last @. A secret may hold slashes, which a host's port does not.
_LOGIN = re.compile(r"(?<=://)(?:[^/\s]*@|[^/\s@:\[]*:(?!\d+/)[^\s@]*@)")
# A query may hold an @ too. Only a final `@TAG` is no part of it.
_QUERY = re.compile(r"(?<=://)([^\s?#]*)[?#]\S*?(?=(?:@[\w.-]+)?(?!\S))")


def redact(text: str) -> str:
    """Remove the login and the query from every URL in the text."""
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))
