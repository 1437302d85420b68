"""Use ESPresense nodes, Theengs and OpenMQTTGateway gateways and Home Assistant's Bluetooth proxies as listening
anchors: run an agent for each of them, and for each tag that they hear."""

from argparse import ArgumentParser, Namespace

from peerfix.agents.core import Core
from peerfix.cli import gateway_options, method_options, options
from peerfix.cli.output import report_skipped
from peerfix.cli.serving import serve
from peerfix.services.bridge import Bridge
from peerfix.services.gateway_agents import GatewayAgents
from peerfix.shared.tasks import task_group


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    gateway_options.add_gateways(parser)
    parser.add_argument(
        "--track", action="append", default=[], metavar="ID", help="only this tag (all with identities)"
    )
    method_options.add_method(parser)


def run(arguments: Namespace) -> None:
    serve(_run(arguments))


async def _run(arguments: Namespace) -> None:
    method, broker = method_options.method_from(arguments), options.broker_from(arguments)
    async with options.following_site(arguments) as feed, task_group() as group:
        host = GatewayAgents(broker, lambda member: Core(feed.site, member, method, peers=arguments.peers), group)
        tags = options.tags_from(arguments, feed.site)
        bridge = Bridge(feed, host, options.other_broker_from(arguments), tags, arguments.base_topic)
        try:
            await bridge.run()
        finally:
            report_skipped(bridge.gateways.dropped)
