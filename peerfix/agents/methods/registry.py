"""The methods that `--method` knows. Each is imported only when chosen, as some are slow to load."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from peerfix.shared.errors import InputError, quote

if TYPE_CHECKING:
    from peerfix.agents.methods.base import Method

METHODS = {
    "learned": "peerfix.agents.methods.learned:Learned",
    "paper": "peerfix.agents.methods.paper:Paper",
    "channels": "peerfix.agents.methods.channels:Channels",
}
DEFAULT_METHOD = "learned"


def method_class(name: str) -> "type[Method]":
    """By its name in `METHODS`, or as `module:Name`. The module is installed, or lies in the working folder."""
    from peerfix.agents.methods.base import Method

    if name not in METHODS:
        if ":" not in name:
            raise InputError(f"there is no method {quote(name)}; choose {', '.join(METHODS)} or module:Name")
        if (folder := str(Path.cwd())) not in sys.path:
            sys.path.append(folder)
    try:
        found = pkgutil.resolve_name(METHODS.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the method {quote(name)}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Method)) or inspect.isabstract(found):
        raise InputError(f"{quote(name)} must be a subclass of peerfix.Method that defines `estimator`")
    return found


def make_method(name: str, settings: Mapping[str, object], model: Path | None = None) -> "Method":
    """Each setting goes to the parameter of the same name, which the method must have."""
    chosen = method_class(name)
    signature = inspect.signature(chosen)
    for setting in settings:
        if setting not in signature.parameters:
            raise InputError(f"--{setting.replace('_', '-')} {_whose(setting, name)}")
    try:
        signature.bind(**settings)
    except TypeError as error:
        raise InputError(f"the method {quote(name)} needs a default for each parameter: {error}") from None
    method = chosen(**settings)
    return method.with_model(model) if model else method


def _whose(setting: str, asked_of: str) -> str:
    if asked_of in METHODS:
        with suppress(StopIteration):
            owner = next(name for name in METHODS if setting in inspect.signature(method_class(name)).parameters)
            return f"belongs to another method; use --method {owner}"
    return f"needs a parameter `{setting}` in {quote(asked_of)}"
