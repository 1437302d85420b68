import os
import shutil
import stat
from pathlib import Path

import pytest

from peerfix import InputError
from peerfix.cli.main import main
from peerfix.formats import files
from peerfix.models import runtime

STORED, SHIPPED = Path(__file__).parent / "stored/v1", Path(runtime.__file__).parent
EXAMPLES = {
    files.CALIBRATION: STORED / "site.cal",
    files.RANGE_MODEL: STORED / "ranges.onnx",
    files.SHADOW_MODEL: STORED / "shadows.onnx",
    files.TRACKER_MODEL: SHIPPED / "tracker.onnx",
    files.DETECTOR_MODEL: SHIPPED / "shadowing.onnx",
}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A working folder with the stored files, and the usual mask, which lets everybody read."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "work"))
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("kind", EXAMPLES, ids=lambda kind: kind.name)
def test_a_result_may_replace_only_its_own_kind(kind):
    files.check_output(EXAMPLES[kind], kind)
    with pytest.raises(InputError, match="one of the inputs"):
        files.check_output(EXAMPLES[kind], kind, [None, EXAMPLES[kind]])
    for other in {*EXAMPLES.values(), *(STORED / "recording").iterdir()} - {EXAMPLES[kind]}:
        with pytest.raises(InputError, match=f"is not {kind.name}"):
            files.check_output(other, kind)


@pytest.mark.parametrize(
    "line",
    [
        "replay recording --broker memory --calibration site.cal --out site.cal",
        "replay recording --broker memory --out walked.csv",
        "evaluate recording walked.csv --report ranges.onnx",
        "evaluate recording walked.csv --report walked.csv",
    ],
)
def test_no_command_replaces_a_file_of_another_kind(scratch, line):
    shutil.copy("recording/truth.csv", "walked.csv")
    target = Path(line.split()[-1])
    before = target.read_bytes()
    assert main(line.split()) == 2
    assert target.read_bytes() == before


def test_whereabouts_are_private_also_when_they_replace_a_readable_result(scratch):
    results = "fixes.csv", "report.html"
    for _ in range(2):
        assert main(["replay", "recording", "--broker", "memory", "--out", "fixes.csv"]) == 0
        assert main(["evaluate", "recording", "fixes.csv", "--report", "report.html"]) == 0
        for name in results:
            assert mode(name) == 0o600
            Path(name).chmod(0o644)
    Path("empty").mkdir()
    for folder in ("new/deep", "empty"):
        assert main(["import", "recording/observations.csv", "--site", "recording/site.toml", "--out", folder]) == 0
        assert mode(folder) == 0o700
        assert {mode(path) for path in Path(folder).iterdir()} == {0o600}


def test_a_file_is_on_the_disk_before_it_takes_its_name(tmp_path, monkeypatch):
    path, synced = tmp_path / "state", []
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.read_text())))
    files.write_secret(path, "new")
    assert synced == [(path.stat().st_ino, "old"), (tmp_path.stat().st_ino, "new")]


@pytest.mark.parametrize(
    "line",
    [
        "replay recording --out recording/marks.csv",
        "replay recording --out recording/Observations.csv.gz",
        "replay recording --save-map recording/marks.csv",
        "calibrate recording --out recording/../recording/truth.csv.gz",
        "evaluate recording recording/truth.csv --report recording/marks.csv",
    ],
)
def test_no_result_takes_a_name_that_a_recording_would_read(scratch, line, capsys):
    before = set(Path("recording").iterdir())
    assert main(line.split()) == 2
    assert "would become part of the recording" in capsys.readouterr().err
    assert set(Path("recording").iterdir()) == before
