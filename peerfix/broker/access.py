"""What a member may read and write.

MQTT 3.1.1 drops a forbidden message without a word, and Mosquitto confirms a subscription that will never
deliver. So `peerfix broker` tells each member its own access list, and clients check their needs against it.
"""

from collections.abc import Iterable
from functools import cached_property

import msgspec

from peerfix.broker.transport import Subscriptions
from peerfix.shared.messages import MARK, ROOT, SITE_ROOT

_ANY_DEPTH = "+/+/+/+/+/+"  # stands for a wanted `#`: deeper than any grant, so only a granted `#` matches it


def access_topic(member: str) -> str:
    """With no site's name, which is one of the things that a member may have wrong."""
    return f"{SITE_ROOT}/-/access/{member}"


class Access(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    member: str
    role: str
    site: str
    read: list[str]
    write: list[str]

    def denial(self, read: Iterable[str] = (), write: Iterable[str] = ()) -> str:
        """Names the first of these filters and topics that is not wholly granted, and the remedy. Else empty."""
        for verb, wanted in (("write", write), ("read", read)):
            for topic in wanted:
                if verb not in self._granted.subscribers(topic.replace("#", _ANY_DEPTH)):
                    who = f"the credentials of {self.member} (role {self.role})"
                    return f"{who} may not {verb} {topic}; {self._remedy(verb, topic)}"
        return ""

    @cached_property
    def _granted(self) -> Subscriptions[str]:
        granted: Subscriptions[str] = Subscriptions()
        for verb, filters in (("read", self.read), ("write", self.write)):
            for topic_filter in filters:
                granted.add(verb, topic_filter)
        return granted

    def _remedy(self, verb: str, topic: str) -> str:
        root, site, device, kind, *_ = [*topic.split("/"), "", "", ""]
        if root not in (ROOT, SITE_ROOT):
            return "give this member a role that may, with `peerfix broker role`"
        if site not in (self.site, "+", "#"):
            return f"they are for the site named {self.site!r}, so give it that name in the site file"
        if root == SITE_ROOT or (kind, verb) == (MARK, "write"):
            return "use an administrator's credentials (role admin)"
        if verb == "read":
            return "use a viewer's or an administrator's credentials"
        grant = f"peerfix broker role {self.member} {'bridge' if self.role == 'bridge' else 'device'} --track {device}"
        return f"use those from `peerfix broker add {device}`, or let this member speak for it with `{grant}`"
