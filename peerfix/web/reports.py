"""The fleet as the page shows it: a report on each device and anchor, and one member's links."""

from collections import defaultdict

from msgspec import Struct

from peerfix.services.findings import Finding
from peerfix.services.fleet_view import Condition, FleetView, LinkView
from peerfix.services.health import check_health
from peerfix.shared.messages import Fix, NoFix
from peerfix.shared.site import Site

_WORDS = {
    Condition.ANCHOR: "listening",
    Condition.BEACON: "heard",
    Condition.UNKNOWN: "not yet known",
    Condition.SILENT: "agent silent",
    Condition.OFFLINE: "agent offline",
    Condition.LEFT: "agent stopped",
}


class Report(Struct):
    id: str
    anchor: bool
    condition: str
    faults: list[str]
    known: bool
    placed: bool = False
    reason: str = ""
    fix: Fix | None = None
    age: float | None = None


class LinkReport(Struct):
    far: str
    used: bool
    here: tuple[float, float] | None = None
    there: tuple[float, float] | None = None
    """dBm and packets a second, as that end measures them."""


def report_members(view: FleetView, site: Site, now: float) -> list[Report]:
    findings = defaultdict(list)
    for finding in check_health(view, site, now) if view.connected else ():
        findings[finding.subject].append(finding)
    others = [name for name, agent in view.members(site.topic_name).items() if agent.role == "device"]
    names = dict.fromkeys([*site.anchors, *site.devices, *others])
    return [_report(view, site, name, findings[name], now) for name in names]


def _report(view: FleetView, site: Site, name: str, findings: list[Finding], now: float) -> Report:
    condition, anchor = view.condition(site, name, now), name in site.anchors
    faults = [f"{finding.detail}. {finding.advice}".strip() for finding in findings]
    report = Report(name, anchor, _WORDS.get(condition, condition.value), faults, condition is not Condition.UNKNOWN)
    if condition is Condition.MISSING:
        report.condition = "not heard" if anchor else "no agent"
    elif anchor and findings and condition in (Condition.ANCHOR, Condition.BEACON):
        report.condition = "no agent" if findings[0].kind == "dead_agent" else findings[0].kind.replace("_", " ")
    agent = view.devices.get((site.topic_name, name))
    if agent and not anchor:
        report.placed, report.fix, report.age = agent.fix(now) is not None, agent.last_fix, agent.fix_age(now)
        if condition.running and isinstance(agent.position, NoFix):
            report.reason = agent.position.note
        if condition is Condition.ONLINE and not report.placed:
            report.condition = "no fix"
    return report


def report_links(view: FleetView, site: Site, member: str, now: float) -> list[LinkReport]:
    """One for each far end. Those that the member's fix rests on are marked."""
    agents = view.members(site.topic_name)
    own = agents.get(member)
    fix = own.fix(now) if own else None
    used = {*fix.anchor_ids, *fix.neighbours} if fix else set()
    here = own.links if own else {}
    there = {far: agent.links[member] for far, agent in agents.items() if member in agent.links}

    def measured(link: LinkView | None) -> tuple[float, float] | None:
        return (round(link.level, 1), round(link.rate(now), 1)) if link else None

    return [
        LinkReport(far, far in used, measured(here.get(far)), measured(there.get(far)))
        for far in sorted({*used, *here, *there})
    ]
