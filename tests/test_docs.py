import ast
import inspect
import re
import shlex

import pytest
from manual import ROOT, blocks, commands, page
from support import free_port

import peerfix
from peerfix.cli.parsing import COMMANDS, parse

API_PAGE = page("api")
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_examples_of_the_api_page_run(capsys):
    exec("\n".join(blocks(API_PAGE, "python")).replace("1883", str(free_port())), {})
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
    for source in (*MANUAL, ROOT / "CHANGELOG.md"):
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text()):
            path = source.parent / target if target else source
            assert path.exists(), f"{source.name} links to {target}"
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_links_to_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", MANUAL[0].read_text())) == {path.name for path in MANUAL[1:]}


def test_every_command_in_a_block_parses():
    lines = [line for path in MANUAL for line in commands(path.read_text())]
    typed = [words for line in lines for words in re.findall(r"(?:^|bin/)peerfix ([^;&]+)", line)]
    assert len(typed) > 40
    for words in typed:
        arguments = parse(shlex.split(words, comments=True), read_settings=False)
        if words.startswith("service"):
            parse([arguments.command, *arguments.options], read_settings=False)


@pytest.fixture
def options(capsys):
    """By command, with those of its subcommands."""

    def help_of(*words):
        with pytest.raises(SystemExit):
            parse([*words, "--help"], read_settings=False)
        return capsys.readouterr().out

    parts = {
        "broker": ("init", "add", "role", "revoke", "list", "publish"),
        "simulate": ("office", "room", "house", "home", "site"),
    }
    return {
        name: set(re.findall(r"--[\w-]+", help_of(name) + "".join(help_of(name, part) for part in parts.get(name, ()))))
        for name in COMMANDS
    }


def test_the_commands_and_options_that_the_text_names_exist(options):
    known = set().union(*options.values())
    for path in MANUAL:
        for span in re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", path.read_text())):
            command = span.removeprefix("peerfix ").split()[0]
            named = set(re.findall(r"(?<![\w-])--[\w-]+", span))
            if command.startswith("--"):
                assert named <= known, f"{path.name}: {span}"
            elif command in COMMANDS or span.startswith("peerfix "):
                assert named <= options[command], f"{path.name}: {span}"
