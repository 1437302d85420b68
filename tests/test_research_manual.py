"""The files and commands of docs/research.md, in the order of the page."""

import re
import sys

import pytest
from machines import Machines
from manual import ROOT, Terminal, page

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are for Linux")


def mean_errors(printed):
    [row] = re.findall(r"(?m)^ Mean .*", printed)
    return [float(figure) for figure in re.findall(r" (\d+\.\d+)", row)]


def test_the_page_replays_compares_imports_and_runs_both_papers(tmp_path):
    printed = {}
    with Machines(tmp_path) as machines:
        terminal = Terminal(machines, "laptop", ROOT)
        for file, block in re.findall(r"(?:as `(\S+)`:\n\n)?```\w+\n(.*?)```", page("research"), re.DOTALL):
            if file:
                terminal.type(f"nano {file}", block)
            else:
                printed |= {line: terminal.type(line) for line in block.splitlines()}

    def output_of(words):
        [found] = [text for line, text in printed.items() if words in line]
        return found

    together, alone, loudest = mean_errors(output_of("evaluate"))
    assert together < alone < loudest
    assert "loudest" in (tmp_path / "laptop/peerfix-research/report.html").read_text()
    assert "3 observations" in output_of("peerfix import")
    assert mean_errors(output_of("replay lab"))[0] < 2.5
    standalone, collaborative = mean_errors(output_of("--method paper"))
    assert collaborative < standalone
    assert "held-out epochs: shadowing detected" in output_of("train room")
    assert mean_errors(output_of("--method channels"))[0] < 2.5
