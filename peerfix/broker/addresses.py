"""Brokers' addresses, as users type them."""

import re

_PASSWORD = re.compile(r"(?s):.*@")


def holds_password(addresses: str) -> bool:
    """Whether any of the addresses holds one, with or without a scheme, and even if it is mistyped."""
    return _PASSWORD.search(re.sub(r"(?i)(^|[,\s])[a-z]+://", r"\1", _without_ports(addresses))) is not None


def _without_ports(addresses: str) -> str:
    """Only where a scheme follows is `host:1883,` surely a node, and no name with the start of a password."""
    return re.sub(r"(?i)(\[[0-9a-f:]+\])?(:\d+)?(?=,\s*[a-z]+://)", "", addresses)
