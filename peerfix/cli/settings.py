"""Options of the live commands from a TOML file and from the environment.

Each option `--some-name` is also the key `some_name` in the file and the variable `PEERFIX_SOME_NAME`.
The command line beats the environment, which beats the file.
"""

import os
from argparse import Action, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from peerfix.formats.settings_file import Setting, read_settings
from peerfix.shared.errors import quote

CONFIG_VARIABLE = "PEERFIX_CONFIG"
_SHARED = ("site", "id", "broker", "credentials", "adapter", "their_broker", "their_credentials")
"""Only these reach commands other than `agent`, in which a name such as `json` means something else."""
_TRUE, _FALSE = ("true", "yes", "on", "y", "t", "1"), ("false", "no", "off", "n", "f", "0")


class CommandParser(ArgumentParser):
    """Keeps what `add_argument` returns, also in groups, as argparse has no public list of a parser's options."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.options: dict[str, Action] = {}
        """By the name of the setting."""
        super().__init__(*args, **kwargs)

    def add_argument(self, *args: Any, **kwargs: Any) -> Action:
        return self._keep(super().add_argument(*args, **kwargs))

    def add_argument_group(self, *args: Any, **kwargs: Any) -> Any:
        return self._keeping(super().add_argument_group(*args, **kwargs))

    def add_mutually_exclusive_group(self, **kwargs: Any) -> Any:
        return self._keeping(super().add_mutually_exclusive_group(**kwargs))

    def _keeping(self, group: Any) -> Any:
        add: Callable[..., Action] = group.add_argument
        group.add_argument = lambda *args, **kwargs: self._keep(add(*args, **kwargs))
        return group

    def _keep(self, action: Action) -> Action:
        for option in action.option_strings:
            if option.startswith("--") and option not in ("--help", "--config"):
                self.options[option[2:].replace("-", "_")] = action
        return action


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="take options from a TOML file")


def variables(parser: CommandParser, all_options: bool) -> dict[str, str]:
    """The environment's settings for this command, checked. An empty variable counts as unset."""
    found = {CONFIG_VARIABLE: os.environ.get(CONFIG_VARIABLE, "")}
    for name, action in _settable(parser, all_options).items():
        if setting := _from_environment(name, action):
            _as_words(name, action, setting)
            found[setting.name] = os.environ[setting.name]
    return {variable: value for variable, value in found.items() if value}


def with_settings(parser: CommandParser, argv: Sequence[str], all_options: bool) -> list[str]:
    """`argv`, after the options that the file and the environment give."""
    finder = ArgumentParser(add_help=False, allow_abbrev=False)
    add_config(finder)
    path = finder.parse_known_args(argv)[0].config or os.environ.get(CONFIG_VARIABLE)
    in_file = read_settings(Path(path)) if path else {}
    _refuse_unknown(in_file, parser, all_options)
    typed = {word.partition("=")[0] for word in argv}
    words = []
    for name, action in _settable(parser, all_options).items():
        setting = _from_environment(name, action) or in_file.get(name)
        if setting and typed.isdisjoint(action.option_strings):
            words += _as_words(name, action, setting)
    return [*words, *argv]


def _settable(parser: CommandParser, all_options: bool) -> dict[str, Action]:
    return {name: action for name, action in parser.options.items() if all_options or name in _SHARED}


def _refuse_unknown(settings: dict[str, Setting], parser: CommandParser, all_options: bool) -> None:
    """Other commands do not know the agent's options, but they do notice a slip in one of their own."""
    known = [*_SHARED, *_settable(parser, all_options)]
    for name, setting in settings.items():
        likely = get_close_matches(name, known, 1, 0.8)
        if name not in known and (all_options or likely):
            hint = f"; did you mean {likely[0]}?" if likely else ""
            raise setting.error(f"is not an option of `peerfix agent`{hint}")


def _from_environment(name: str, action: Action) -> Setting | None:
    variable = f"PEERFIX_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    return Setting(variable, text.replace(",", " ").split() if _repeats(action) else text)


def _repeats(action: Action) -> bool:
    return isinstance(action.default, list)


def _as_words(name: str, action: Action, setting: Setting) -> list[str]:
    option = f"--{name.replace('_', '-')}"
    if action.nargs == 0:
        return [option] if _as_boolean(setting) else []
    values = setting.value if isinstance(setting.value, list) and _repeats(action) else [setting.value]
    return [f"{option}={_as_text(value, action, setting)}" for value in values]


def _as_boolean(setting: Setting) -> bool:
    word = str(setting.value).strip().lower()
    if word not in (*_TRUE, *_FALSE):
        raise setting.error(f"must be true or false, and {quote(setting.value)} is neither")
    return word in _TRUE


def _as_text(value: object, action: Action, setting: Setting) -> str:
    """Checked here, since argparse would blame an option that nobody typed. A broker's address is never repeated."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise setting.error("must be one text or number" + ", or a list of them" * _repeats(action))
    text = str(value)
    if action.type is Path and text != "-":  # relative to the file, wherever the command runs
        with suppress(RuntimeError):  # no such user, so the ~ is a letter of the name
            text = str(Path(text).expanduser())
        return str(setting.path.parent / text) if setting.path else text
    try:
        converted = action.type(text) if callable(action.type) else text
    except (ValueError, ArgumentTypeError) as error:
        raise setting.error(f"cannot be {quote(text)}: {error}") from None
    if action.choices and converted not in action.choices:
        raise setting.error(f"cannot be {quote(text)}: use one of {', '.join(map(str, action.choices))}")
    return text
