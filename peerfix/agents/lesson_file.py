"""Where a host keeps its lessons between runs. No fault of the disk stops an agent."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from peerfix.formats.calibration_file import Calibration, load_calibration
from peerfix.formats.files import PRIVATE_FOLDER
from peerfix.shared.errors import InputError
from peerfix.shared.log_limiter import LogLimiter

_log = logging.getLogger(__name__)


def lessons_folder(site_name: str) -> Path:
    return user_state_path("peerfix") / site_name / "learned"


class LessonFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._stored: Calibration | None = None
        self._writing = threading.Lock()
        self._faults = LogLimiter(_log, most=1)

    def load(self) -> Calibration | None:
        try:
            self._stored = load_calibration(self.path) if self.path.exists() else None
        except (InputError, OSError) as error:
            aside = self.path.with_name(f"{self.path.name}.damaged")
            _log.warning("%s; it is set aside as %s, and learning starts anew", error, aside.name)
            with suppress(OSError):
                self.path.replace(aside)
        return self._stored

    def was_deleted(self) -> bool:
        """True once, after somebody has removed what was loaded or saved."""
        try:
            if self._stored:
                self.path.stat()
        except FileNotFoundError:
            self._stored = None
            return True
        except OSError:
            pass
        return False

    def save(self, calibration: Calibration) -> None:
        """Only what is new: flash memory wears. It may be called from any thread."""
        with self._writing:
            stored = self._stored or Calibration(calibration.site, {})
            if (calibration.lessons, calibration.forgotten) == (stored.lessons, stored.forgotten):
                return
            try:
                self.path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
                calibration.save(self.path)
            except (InputError, OSError) as error:
                self._faults.warn(f"what is learned cannot be saved, and will be lost at a restart: {error}")
            else:
                self._stored = calibration
                self._faults.reset("what is learned is saved again")
