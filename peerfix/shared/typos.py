"""An id that is nearly an anchor's. Its agent would run, but be located instead of standing at a known place."""

from os.path import commonprefix

from peerfix.shared.site import Site


def typo_hint(site: Site, name: str) -> str:
    """Empty if the site knows `name`, or no anchor's id is one slip away."""
    near = [] if site.resolve(name) else [id_ for id_ in site.anchors if _one_slip_apart(id_.lower(), name.lower())]
    if not near:
        return ""
    return f"{name} is not in the site, so it counts as a device that moves; did you mean {' or '.join(near[:3])}?"


def _one_slip_apart(first: str, second: str) -> bool:
    """A character added, left out or replaced, or two neighbours swapped."""
    same = len(commonprefix([first, second]))  # noqa: RUF071 (these are no paths)
    first, second = first[same:], second[same:]
    return first[1:] in (second, second[1:]) or second[1:] == first or first == second[1::-1] + second[2:]
