"""The failures of a broker that callers tell apart."""

from peerfix.shared.errors import BrokerError


class LoginError(BrokerError):
    """The name or the password was refused: they are mistyped, revoked, or of another broker."""


class DeniedError(BrokerError):
    """The login is good, but lacks a permission, which the text names."""


class SiteChangedError(BrokerError):
    """An edit was made to a text that is no longer the site file's."""


class NotListeningError(BrokerError):
    """The machine is there, but no broker runs on that port."""
