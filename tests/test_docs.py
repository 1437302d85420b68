import ast
import inspect
import re
from pathlib import Path

import pytest
from support import free_port

import peerfix

ROOT = Path(__file__).parents[1]
API_PAGE = (ROOT / "docs/api.md").read_text()


def test_the_examples_of_the_api_page_run(capsys):
    blocks = re.findall(r"```python\n(.*?)```", API_PAGE, re.DOTALL)
    exec("\n".join(blocks).replace("1883", str(free_port())), {})
    assert "Fix(" in capsys.readouterr().out


def test_the_api_page_names_all_that_is_exported():
    assert [name for name in peerfix.__all__ if not re.search(rf"(`|peerfix\.){name}\b", API_PAGE)] == []


def test_the_api_page_lists_the_fields_of_an_estimate():
    [row] = re.findall(r"(?m)^\| `Estimate\(.*", API_PAGE)
    assert {"position", "radius95", *re.findall(r"`(\w+)`", row)} == set(peerfix.Estimate._fields)


def signatures_on_the_page():
    owners = {
        "Method": peerfix.Method,
        "Estimator": peerfix.Estimator,
        "recording": peerfix.Recording,
        "core": peerfix.Core,
    }
    for owner, name, parameters in re.findall(r"`(?:(\w+)\.)?(\w+)\(([^`]*)\)`", API_PAGE):
        if owner or name in peerfix.__all__:
            yield pytest.param(getattr(owners[owner] if owner else peerfix, name), parameters, id=name)


@pytest.mark.parametrize(("function", "shown"), list(signatures_on_the_page()))
def test_the_signatures_of_the_api_page_are_those_of_the_code(function, shown):
    """Names, order, defaults, and which may be given by position. `...` stands for any that are not shown."""
    real = {name: found for name, found in inspect.signature(function).parameters.items() if name != "self"}
    parts = re.findall(r"[^, ]+", shown)
    by_position, names = True, []
    for part in parts:
        name, _, default = part.partition("=")
        if part in ("*", "..."):
            by_position = False
        elif part.startswith("*"):
            assert inspect.Parameter.VAR_POSITIONAL in [found.kind for found in real.values()]
            return
        else:
            if by_position:
                assert (list(real)[len(names)], real[name].kind) == (name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
            if default:
                assert real[name].default == ast.literal_eval(default)
            names.append(name)
    assert set(names) <= real.keys()
    if "..." not in parts:
        assert [name for name in real if name not in names and real[name].default is inspect.Parameter.empty] == []


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
