"""The ways in which a broker that can be reached says no."""

from peerfix.shared.errors import BrokerError


class LoginError(BrokerError):
    """The name or the password was refused: they are mistyped, revoked, or of another broker."""


class DeniedError(BrokerError):
    """The login is good, but lacks a permission, which the text names."""


class SiteChangedError(BrokerError):
    """An edit was made to a text that is no longer the site file's."""
