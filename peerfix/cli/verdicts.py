"""Running the doctor's checks for a command, and printing them."""

import json
from argparse import Namespace
from contextlib import aclosing
from functools import partial
from typing import Any

from peerfix.cli import options
from peerfix.services.diagnosis import Doctor
from peerfix.services.findings import FAULT, WARNING, Finding, worst
from peerfix.shared import tasks
from peerfix.shared.errors import PeerfixError


def doctor_from(arguments: Namespace, **choices: Any) -> Doctor:
    """From the options that `doctor` and `agent` share."""
    return Doctor(
        broker=options.broker_from(arguments),
        following_site=partial(options.following_site, arguments, patient=False),
        credentials=arguments.credentials,
        device=arguments.id,
        adapter=arguments.adapter,
        **choices,
    )


def report(doctor: Doctor, *, as_json: bool = False, strict: bool = False) -> None:
    """Raises `PeerfixError` if there is a fault."""
    findings = tasks.run(_collect(doctor, aloud=not as_json))
    if as_json:
        listed = [finding._replace(verdict=finding.verdict.lower())._asdict() for finding in findings]
        print(json.dumps({"verdict": worst(findings).lower(), "findings": listed}))
    if failed := [finding for finding in findings if finding.verdict in ((FAULT, WARNING) if strict else (FAULT,))]:
        raise PeerfixError(f"{len(failed)} {'problem' if strict else 'fault'}{'s' * (len(failed) > 1)} to mend")


async def _collect(doctor: Doctor, aloud: bool) -> list[Finding]:
    findings = []
    async with aclosing(doctor.findings()) as examination:
        async for finding in examination:
            findings.append(finding)
            if aloud:
                advice = f"\n{'':8} {finding.advice}" if finding.advice else ""
                print(f"{finding.verdict:8} {finding.subject}: {finding.detail}{advice}", flush=True)
    return findings
