"""What the two papers' methods share."""

from typing import Any

from peerfix.agents.methods.base import Method
from peerfix.models.site_network import SiteNetwork
from peerfix.shared.site import Site


class SiteTrained(Method):
    """A method that may be given a network from `peerfix train`, and then works on that site alone."""

    model: SiteNetwork[Any] | None

    def require_site(self, site: Site) -> None:
        super().require_site(site)
        if self.model:
            self.model.require_site(site)
