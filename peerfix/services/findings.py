"""What a check reports."""

from collections.abc import Iterable
from typing import NamedTuple

OK, WARNING, FAULT = "ok", "warning", "FAULT"


class Finding(NamedTuple):
    verdict: str
    subject: str
    """What was checked. In the fleet's health it is a member's id, or `broker`."""
    detail: str
    advice: str = ""
    kind: str = ""
    """For programs: a word for the problem that stays the same while `detail` changes."""


def worst(findings: Iterable[Finding]) -> str:
    return max((finding.verdict for finding in findings), key=(OK, WARNING, FAULT).index, default=OK)
