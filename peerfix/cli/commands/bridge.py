"""Use ESPresense nodes and Theengs or OpenMQTTGateway gateways as listening anchors: run an agent for
each of them, and for each tag that they hear."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence

from peerfix.agents.core import Core
from peerfix.agents.live import Agent
from peerfix.broker.link import Broker
from peerfix.broker.reconnect import follow_topics
from peerfix.cli import method_options, options
from peerfix.cli.output import report_skipped
from peerfix.cli.serving import serve
from peerfix.formats.site_file import load_site
from peerfix.radio import sources
from peerfix.radio.gateways import Gateways
from peerfix.shared.messages import GATEWAY_TOPICS
from peerfix.shared.tasks import task_group


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)
    options.add_other_broker(parser, "the gateways")
    parser.add_argument(
        "--track", action="append", default=[], metavar="ID", help="only this tag (all with identities)"
    )
    method_options.add_method(parser)


def run(arguments: Namespace) -> None:
    site, method = load_site(arguments.site), method_options.method_from(arguments)
    tags = options.tags_from(arguments, site) or [name for name, device in site.devices.items() if device.identities]
    gateways = Gateways(site)

    def core(name: str) -> Core:
        return Core(site, name, method, peers=arguments.peers)

    serve(
        _run(
            gateways,
            [core(tag) for tag in tags],
            core,
            options.broker_from(arguments),
            options.other_broker_from(arguments),
        )
    )
    report_skipped(gateways.dropped)


async def _run(
    gateways: Gateways, tags: Sequence[Core], core: Callable[[str], Core], broker: Broker, theirs: Broker
) -> None:
    async with task_group() as group:
        group.create_task(follow_topics(theirs, GATEWAY_TOPICS, gateways.receive), name="gateways")
        for tag in tags:
            group.create_task(Agent(tag, broker).run(sources.silence()), name=tag.device)
        while True:  # an anchor that never reports may be a plain beacon, or have an agent of its own
            anchor = await gateways.newcomers.get()
            group.create_task(Agent(core(anchor), broker).run(gateways.source(anchor)), name=anchor)
