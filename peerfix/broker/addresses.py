"""Brokers' addresses, as users type them."""

import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from peerfix.shared.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Node(NamedTuple):
    """One broker, or one node of a cluster."""

    secure: bool
    host: str
    port: int
    username: str | None = None
    password: str | None = None

    @classmethod
    def parse(cls, url: str) -> "Node":
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            usual_port, host = _PORTS[parts.scheme], (parts.hostname or "").encode("idna").decode()
            if not host or "@" in parts.path + parts.query + parts.fragment:  # a password with a bare / ? or #
                raise ValueError
            login = (part and unquote(part) for part in (parts.username, parts.password))
            return cls(parts.scheme == "mqtts", host, parts.port or usual_port, *login)
        except (ValueError, KeyError):  # the URL may hold a password, so it is not repeated
            raise InputError("the broker must be given as mqtt://HOST:PORT or mqtts://HOST:PORT") from None

    def __repr__(self) -> str:
        return f"mqtt{'s' * self.secure}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def holds_password(addresses: str) -> bool:
    """Whether any of a list of addresses holds one, with or without a scheme, and even if it is mistyped."""
    # Only a scheme surely starts another address: a comma alone may be part of a password.
    nodes = re.split(r"(?i)(?:^|[,\s])[a-z]+://", addresses)
    return any(":" in node.rpartition("@")[0] for node in nodes)
