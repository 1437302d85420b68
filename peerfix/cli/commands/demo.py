"""Replay the collaborative paper's test configurations, simulated, over the embedded broker.
With --map, show a simulated house live instead."""

from argparse import ArgumentParser, Namespace

from peerfix.agents.methods.base import Method
from peerfix.agents.methods.learned import Learned
from peerfix.agents.methods.paper import Paper
from peerfix.cli import options
from peerfix.cli.mapping import add_map
from peerfix.cli.output import print_grid, progress_bar
from peerfix.cli.replaying import show_replay, viewer_from
from peerfix.models.range_network import OFFICE_MODEL, RangeNetwork
from peerfix.scenarios.comparison import error_series, overall
from peerfix.scenarios.evaluation import Score, evaluate
from peerfix.scenarios.replay import EMBEDDED, replay
from peerfix.scenarios.replay_job import ReplayJob
from peerfix.scenarios.shards import AgentSettings
from peerfix.scenarios.simulation.house import simulate_house
from peerfix.scenarios.simulation.office import TESTING, simulate_office

_SECONDS = 90


def configure(parser: ArgumentParser) -> None:
    options.add_replay_broker(parser, EMBEDDED)
    add_map(parser)


def run(arguments: Namespace) -> None:
    if arguments.map:
        print("SIMULATED: ten devices in a house of two floors, for ten minutes.")
        house = simulate_house(600).recording
        broker, viewer = options.replay_broker_from(arguments), viewer_from(arguments, house.site)
        show_replay(ReplayJob(recording=house, settings=AgentSettings(Learned()), broker=broker, viewer=viewer))
        return
    print(
        "SIMULATED: five phones and seven beacons in the paper's office, configurations 1, 4 and 5.\n"
        "Each phone is an agent with its own MQTT connection.\n"
    )
    recordings = [simulate_office(configuration, _SECONDS) for configuration in TESTING]
    methods: list[Method] = [Paper(model=RangeNetwork(OFFICE_MODEL)), Learned()]
    scores = {}
    with progress_bar() as progress:
        for method in methods:
            scores[method.name] = Score.joined(
                evaluate(recording, replay(recording, method, broker=options.replay_broker_from(arguments)))
                for recording in progress.track(recordings, description=method.name)
            )
    print_grid(overall(error_series(scores)))
    print(
        "paper:   the published method; its network was trained on configurations 2, 3, 6 and 7.\n"
        "learned: the default method, which has never seen this office."
    )
