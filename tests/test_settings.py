"""Options from a file and from the environment, and passwords on a command line."""

import pytest

from peerfix.cli.main import main
from peerfix.cli.parsing import parse


@pytest.mark.parametrize(
    ("text", "advertises"),
    [*((word, False) for word in ("y", "Y", "yes", "TRUE", " on ", "1")), *((word, True) for word in ("n", "0", ""))],
)
def test_a_boolean_is_read_as_people_spell_it(monkeypatch, text, advertises):
    monkeypatch.setenv("PEERFIX_NO_ADVERTISE", text)
    assert parse(["agent"]).advertise is advertises


@pytest.mark.parametrize(("variable", "text"), [("NO_ADVERTISE", "ja"), ("WINDOW", "long"), ("SOURCE", "air")])
def test_a_wrong_variable_is_named(monkeypatch, capsys, variable, text):
    monkeypatch.setenv(f"PEERFIX_{variable}", text)
    assert main(["agent"]) == 2
    error = capsys.readouterr().err
    assert f"PEERFIX_{variable}" in error
    assert text in error


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('no_peers = "maybe"', "must be true or false"),
        ("no_peers = 2", "must be true or false"),
        ("no_peers = [true]", "must be true or false"),
        ('window = "long"', "cannot be 'long'"),
        ('adapter = ["hci0", "hci1"]', "must be one text or number"),
        ("adapter = true", "must be one text or number"),
        ("[track]", "must be one text or number, or a list"),
        ('ID = "other"', "repeats 'id'"),
        ('brokr = "hub"', "did you mean broker?"),
    ],
)
def test_a_wrong_key_is_named_with_its_line(tmp_path, capsys, line, cause):
    (tmp_path / "agent.toml").write_text(f'id = "pi"\n\n{line}\n')
    assert main(["agent", "--config", str(tmp_path / "agent.toml")]) == 2
    error = capsys.readouterr().err
    assert "agent.toml, line 3: " in error
    assert cause in error


def test_other_commands_skip_the_agents_keys_but_notice_a_slip_in_their_own(tmp_path, capsys):
    file = tmp_path / "agent.toml"
    file.write_text('json = true\nno_peers = true\ntheir_broker = "mqtt://user:secret@ha"\ncredentials = "me.toml"\n')
    arguments = parse(["watch", "--config", str(file)])
    assert (arguments.json, arguments.credentials) == (False, tmp_path / "me.toml")
    assert parse(["bridge", "--config", str(file)]).their_broker == "mqtt://user:secret@ha"
    file.write_text('credentails = "me.toml"\n')
    assert main(["watch", "--config", str(file)]) == 2
    assert "did you mean credentials?" in capsys.readouterr().err


def test_a_file_in_another_encoding_is_not_misread(tmp_path, capsys):
    (tmp_path / "agent.toml").write_bytes('record = "Küche"\n'.encode("cp1252"))
    assert main(["agent", "--config", str(tmp_path / "agent.toml")]) == 2
    assert "UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize("address", ["me:s3cret@hub", "mqtt://me:s3cret@hub", "a,me:s3cret@b", "me:s3cret/x@hub"])
@pytest.mark.parametrize(
    "words",
    [
        "agent --broker {}",
        "watch --broker={}",
        "bridge --their-broker {}",
        "replay recording --broker {}",
        "service agent --broker {}",
        "service homeassistant --their-broker={}",
    ],
)
def test_a_password_on_the_command_line_is_refused_and_not_repeated(capsys, words, address):
    assert main(words.format(address).split()) == 2
    printed = capsys.readouterr()
    assert "others can read a command line" in printed.err
    assert "s3cret" not in printed.out + printed.err
