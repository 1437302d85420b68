"""Making a fleet, and this machine, forget what was learned of a site."""

import secrets

from peerfix.agents.lesson_file import lessons_folder
from peerfix.broker.asking import comes_back
from peerfix.broker.errors import DeniedError
from peerfix.broker.served import FORGET, order_to_forget, site_topic
from peerfix.broker.transport import Broker

_ECHO_WAIT = 10.0  # s


def forget_here(site_name: str) -> int:
    """Delete this user's files for the site; an agent that runs on one follows suit. Returns how many there were."""
    files = list(lessons_folder(site_name).glob("*.map*"))
    for path in files:
        path.unlink(missing_ok=True)
    return len(files)


async def order_fleet_to_forget(broker: Broker, site_name: str) -> None:
    """The order is retained, so that an agent that is off obeys it on its return."""
    topic, order = site_topic(site_name, FORGET), order_to_forget(secrets.randbits(48) + 1)
    if not await comes_back(broker, f"peerfix-forget-{secrets.token_hex(4)}", topic, order, _ECHO_WAIT, retain=True):
        raise DeniedError(f"{broker} did not take the order; this login must write and read {topic}")
