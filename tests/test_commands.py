import json
import re
import shutil

import pytest
from support import ROOM, free_port

import peerfix
from peerfix import Observation
from peerfix.cli.main import main
from peerfix.cli.parsing import COMMANDS
from peerfix.formats.site_writing import format_site


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, checks its exit code and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(line.split()) == code
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def local_office(office_folder, tmp_path):
    return shutil.copytree(office_folder, tmp_path / "office")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_explains_itself(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"usage: peerfix {name}" in capsys.readouterr().out


def test_every_public_name_loads():
    assert [name for name in peerfix.__all__ if not hasattr(peerfix, name)] == []


def test_the_demo_prints_the_methods_side_by_side(command):
    printed = command("demo")
    assert "SIMULATED" in printed
    assert re.search(r"stand-alone +paper collaborative +learned", printed)
    standalone, collaborative, learned = map(float, re.findall(r"\d\.\d\d", re.search("Mean.*", printed)[0]))
    assert learned < min(standalone, collaborative)


def test_from_simulation_through_training_to_a_report(command, tmp_path):
    command("simulate office --out sim --duration 15")
    assert re.search(r"RMSE \d+\.\d\d m, R -?0\.\d\d", command("train sim/config-2 sim/config-6 --out m.onnx"))
    replayed = command("replay sim/config-1 --method paper --model m.onnx --out paper.csv")
    assert (tmp_path / "paper.csv").read_text().startswith("time,device,x,y,")
    command("replay sim/config-1 --broker memory --out <b>$x^$.csv")
    paper, learned = json.loads(command("evaluate sim/config-1 paper.csv <b>$x^$.csv --json --report r.html"))[
        "results"
    ]
    assert f"{paper['standalone']['mean']:.2f}" in replayed
    assert f"{paper['mean']:.2f}" in replayed
    assert learned["difference_from_first_percent"]["mean"] == pytest.approx(
        100 * (learned["mean"] / paper["mean"] - 1)
    )
    assert len(paper["devices"]) == 5
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 5
    assert not re.search("<b>|https?://", page)
    assert "galaxy-s8" in command("evaluate sim/config-1 paper.csv")


@pytest.mark.parametrize("flags", ["", "--method paper --shadowing"])
def test_several_processes_give_the_same_fixes(command, tmp_path, flags):
    command("simulate house --out sim --duration 10")
    for count in (1, 3):
        command(f"replay sim --broker memory --processes {count} --out {count}.csv {flags}")
    assert (tmp_path / "1.csv").read_text() == (tmp_path / "3.csv").read_text()


def test_a_replay_needs_no_truth_and_says_what_the_method_falls_back_on(command, tmp_path, caplog):
    command("simulate site --out sim --duration 6")
    (tmp_path / "sim/truth.csv").unlink()
    assert "RMSE" not in command("replay sim --method paper --broker memory --speed 50 --out fixes.csv")
    assert "log-distance" in caplog.text
    assert "nominal -59" in caplog.text
    assert (tmp_path / "fixes.csv").read_text().count("walker-1") >= 6


def test_a_failed_replay_leaves_the_earlier_output(command, local_office, tmp_path):
    command("replay office --broker memory --out fixes.csv")
    earlier = (tmp_path / "fixes.csv").read_text()
    assert "refused" in command(f"replay office --out fixes.csv --broker mqtt://127.0.0.1:{free_port()}", 1)
    (local_office / "observations.csv").write_text("time,receiver,transmitter,rssi\n1,p,beacon-1,x\n")
    assert "observations.csv, line 2: rssi" in command("replay office --out fixes.csv", 2)
    assert (tmp_path / "fixes.csv").read_text() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fixes.csv", "office"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("replay nowhere", "no such folder"),
        ("replay office --out office/truth.csv", "one of the inputs"),
        ("replay office --window 5", "use --method paper"),
        ("replay office --method paper --exponent 0", "exponent must lie between"),
        ("replay office --method paper --model office/site.toml", "not a model"),
        ("replay office --speed 0", "above 0"),
        ("replay office --broker http://127.0.0.1", "mqtt://HOST:PORT"),
        ("watch --broker mqtt://me:secret@127.0.0.1", "others can read a command line"),
        ("agent --site office/site.toml", "with --id"),
        ("agent --site office/site.toml --id p --track keys", "list it as [devices.ID]"),
        ("agent --site office/site.toml --id a/#", "cannot be an id"),
        ("train office --test ./office --out m.onnx", "both training and testing"),
        ("simulate site --out office", "exists already"),
        ("init office", "exists already"),
    ],
)
def test_mistakes_get_a_reason_and_exit_code_2(command, local_office, line, complaint):
    assert complaint in command(line, 2)


def test_import_maps_columns_identities_and_milliseconds(command, tmp_path):
    command("init")
    site = tmp_path / "site.toml"
    site.write_text(site.read_text().replace('# identities = ["AA', 'identities = ["AA'))
    rows = "1711360801500;My Phone;aa:bb:cc:dd:ee:01;-60,5\n1711360802000;My Phone;11:22:33:44:55:66;-70\n"
    (tmp_path / "log.csv").write_text("When;Who;MAC;Signal\n" + rows)
    (tmp_path / "truth.csv").write_text("time,device,x,y\n1711360801500,My Phone,1,2\n")
    columns = "--time when --receiver who --transmitter mac --rssi signal"
    command(f"import log.csv --site site.toml --out rec --truth truth.csv {columns}")
    assert peerfix.load_recording("rec").truth["My-Phone"].time == [1711360801.5]
    assert list(peerfix.load_recording("rec").log) == [("My-Phone", Observation(1711360801.5, "door", -60.5))]
    assert "11" not in (tmp_path / "rec/observations.csv").read_text().replace("1711", "")
    assert (tmp_path / "rec/site.toml").read_text() == site.read_text()


def test_import_reads_wide_files_one_per_device(command, tmp_path):
    (tmp_path / "site.toml").write_text(format_site(ROOM))
    (tmp_path / "p.csv").write_text("time,A (dBm),Beacon 2,q,battery\n01/02/2024 00:00:01,-60,,-55,-3\n")
    (tmp_path / "q.csv").write_text("time,a,Beacon 2\n01/02/2024 00:00:02,100,-70\n")
    assert "day or the month" in command("import p.csv q.csv --site site.toml --out rec --wide", 2)
    flags = ["--wide", "--dates", "day-first", "--rename", "Beacon 2=b"]
    assert main(["import", "p.csv", "q.csv", "--site", "site.toml", "--out", "rec", *flags]) == 0
    february = 1706745600
    assert list(peerfix.load_recording("rec").log) == [
        ("p", Observation(february + 1, "a", -60)),
        ("p", Observation(february + 1, "q", -55)),
        ("q", Observation(february + 2, "b", -70)),
    ]
