"""A surveyor's typed places, as a recording's truth."""

from peerfix.formats.journal import Journal
from peerfix.formats.typed_lines import cells_of, parse_place
from peerfix.shared.site import Point, Site, room_key


class TypedSurvey:
    def __init__(self, journal: Journal, surveyor: str) -> None:
        self._journal, self._surveyor = journal, surveyor
        self._place: Point | None = None
        self._floor: str | None = None

    def take(self, line: str, site: Site) -> str:
        """`X Y`, a floor's id, `undo`, or nothing for the same place again. Says what it did, or raises ValueError."""
        word = room_key(" ".join(cells_of(line)))
        if word == "undo":
            self._place = None
            undone = self._journal.undo_truth(self._surveyor)
            return "Removed the last place." if undone else "There is nothing to undo."
        if floor := next((name for name in site.floors if room_key(name) == word), None):
            self._floor, self._place = floor, None
            return f"The next places are on {floor}."
        if len(site.floors) > 1 and self._floor not in site.floors:
            raise ValueError(f"first type the floor, one of {', '.join(site.floors)}")
        x, y = self._place if self._place and not line.strip() else parse_place(line)
        if not (site.measured and site.area.contains(x, y)):
            raise ValueError(f"{x:g}, {y:g} is outside the site's bounds")
        self._journal.add_truth(self._surveyor, x, y, self._floor if len(site.floors) > 1 else None)
        self._place = x, y
        return f"Marked {self._surveyor} at {x:g}, {y:g}."
