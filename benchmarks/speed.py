"""Speed and scale. Usage: python benchmarks/speed.py [--recordings FOLDER [--against CHECKOUT]] [--only PART ...]

Needs Mosquitto and the `bench` extra. All of it takes about an hour.
"""

import argparse
from pathlib import Path

from peerfix.shared.process import tune_process

tune_process()  # as the `peerfix` command does

import bridge_speed
import live_speed
import month
import scale
import update_speed
from common import print_table

PARTS = {
    "update": update_speed.against_peers,
    "learning": update_speed.learning,
    "commands": scale.commands,
    "agent": live_speed.one_agent,
    "latency": live_speed.latency,
    "crowd": live_speed.crowd,
    "bridge": bridge_speed.through_the_bridge,
    "viewers": bridge_speed.beside_the_bridge,
    "fleet": scale.fleet_sizes,
    "rows": scale.long_recordings,
    "day": scale.one_day,
    "month": month.thirty_days,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, help="a folder of real recordings, to time replays of")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another commit, to time those beside")
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "replays"], default=[*PARTS, "replays"])
    arguments = parser.parse_args()
    for name in arguments.only:
        if name in PARTS:
            print_table([name, "Result"], PARTS[name]())
        elif arguments.recordings:
            print_table([name, "Result"], scale.replays(arguments.recordings, arguments.against))


if __name__ == "__main__":
    main()
