"""What the command that shows the map hands it."""

from dataclasses import dataclass

from peerfix.formats.journal import Journal
from peerfix.scenarios.replay_progress import ReplayProgress


@dataclass(frozen=True, kw_only=True)
class Hooks:
    topic_site: str | None = None
    """The site's name in topics, if a replay has changed it."""
    replay: ReplayProgress | None = None
    surveyor: str | None = None
    journal: Journal | None = None
    """Takes the surveyor's true positions."""
