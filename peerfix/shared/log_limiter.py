"""The one way to keep a recurring fault from filling a log."""

import logging


class LogLimiter:
    """Logs each line once, and at most `most` lines, until it is reset. It reads no clock."""

    def __init__(self, log: logging.Logger, most: int = 10) -> None:
        self._log, self._most = log, most
        self._said: set[str] = set()
        self.withheld = 0
        """The lines left out since the last reset, repeats included."""

    def warn(self, line: str, key: str | None = None) -> None:
        """Lines with the same `key` count as repeats. By default the key is the line."""
        key = line if key is None else key
        if key in self._said or len(self._said) >= self._most:
            self.withheld += 1
        else:
            self._said.add(key)
            self._log.warning("%s", line)

    def reset(self, recovery: str = "") -> None:
        """The fault is over. `recovery` is logged only if a fault was."""
        if recovery and self._said:
            self._log.info("%s", recovery)
        self._said.clear()
        self.withheld = 0

    def state(self, line: str, level: int = logging.INFO) -> None:
        """For a condition that is checked again and again: log it when it differs from the last."""
        if self._said != {line}:
            self._said = {line}
            self._log.log(level, "%s", line)
