"""Indoor positioning in which Bluetooth devices help each other. See `docs/api.md`."""

from importlib import import_module
from typing import TYPE_CHECKING

from peerfix.shared.release import __version__ as __version__

if TYPE_CHECKING:
    from peerfix.agents.core import Core
    from peerfix.agents.links import Sample
    from peerfix.agents.live import Agent
    from peerfix.agents.methods.base import Briefing, Estimate, Estimator, Evidence, Method, NoEstimate
    from peerfix.agents.methods.channels import Channels
    from peerfix.agents.methods.learned import Learned
    from peerfix.agents.methods.paper import Paper
    from peerfix.agents.stages.base import Stage
    from peerfix.broker.mqtt import MqttBroker
    from peerfix.formats.calibration_file import load_calibration
    from peerfix.formats.recording import Recording, load_recording
    from peerfix.formats.site_file import load_site
    from peerfix.models.range_network import RangeNetwork
    from peerfix.models.shadowing_detectors import ShadowNetworks
    from peerfix.models.shadowing_network import BlockageNetwork, ShadowingNetwork
    from peerfix.radio.sources import Packet
    from peerfix.scenarios.evaluation import evaluate
    from peerfix.scenarios.replay import replay
    from peerfix.scenarios.simulation.generic import simulate_site
    from peerfix.scenarios.simulation.homes import simulate_home
    from peerfix.scenarios.simulation.office import simulate_office
    from peerfix.shared.errors import BrokerError, InputError
    from peerfix.shared.messages import Fix, NoFix
    from peerfix.shared.observations import Observation
    from peerfix.training.calibration import calibrate


# Loaded on first use, so that `peerfix --help` does not wait for NumPy.
_HOMES = {
    "Agent": "agents.live",
    "BlockageNetwork": "models.shadowing_network",
    "Briefing": "agents.methods.base",
    "BrokerError": "shared.errors",
    "Channels": "agents.methods.channels",
    "Core": "agents.core",
    "Estimate": "agents.methods.base",
    "Estimator": "agents.methods.base",
    "Evidence": "agents.methods.base",
    "Fix": "shared.messages",
    "InputError": "shared.errors",
    "Learned": "agents.methods.learned",
    "Method": "agents.methods.base",
    "MqttBroker": "broker.mqtt",
    "NoEstimate": "agents.methods.base",
    "NoFix": "shared.messages",
    "Observation": "shared.observations",
    "Packet": "radio.sources",
    "Paper": "agents.methods.paper",
    "RangeNetwork": "models.range_network",
    "Recording": "formats.recording",
    "Sample": "agents.links",
    "ShadowNetworks": "models.shadowing_detectors",
    "ShadowingNetwork": "models.shadowing_network",
    "Stage": "agents.stages.base",
    "calibrate": "training.calibration",
    "evaluate": "scenarios.evaluation",
    "load_calibration": "formats.calibration_file",
    "load_recording": "formats.recording",
    "load_site": "formats.site_file",
    "replay": "scenarios.replay",
    "simulate_home": "scenarios.simulation.homes",
    "simulate_office": "scenarios.simulation.office",
    "simulate_site": "scenarios.simulation.generic",
}
__all__ = [
    "Agent",
    "BlockageNetwork",
    "Briefing",
    "BrokerError",
    "Channels",
    "Core",
    "Estimate",
    "Estimator",
    "Evidence",
    "Fix",
    "InputError",
    "Learned",
    "Method",
    "MqttBroker",
    "NoEstimate",
    "NoFix",
    "Observation",
    "Packet",
    "Paper",
    "RangeNetwork",
    "Recording",
    "Sample",
    "ShadowNetworks",
    "ShadowingNetwork",
    "Stage",
    "calibrate",
    "evaluate",
    "load_calibration",
    "load_recording",
    "load_site",
    "replay",
    "simulate_home",
    "simulate_office",
    "simulate_site",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
