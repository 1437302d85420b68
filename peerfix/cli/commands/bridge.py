"""Use ESPresense nodes, Theengs and OpenMQTTGateway gateways and Home Assistant's Bluetooth proxies as listening
anchors: run an agent for each of them, and for each tag that they hear."""

from argparse import ArgumentParser, Namespace
from functools import partial

from peerfix.agents.core import Core
from peerfix.agents.host import Host
from peerfix.cli import gateway_options, method_options, options
from peerfix.cli.output import report_skipped
from peerfix.cli.serving import serve
from peerfix.services.bridge import Bridge, own_id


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
    async with options.following_site(arguments) as feed:
        method.require_site(feed.site)
        host = Host(
            feed, broker, own_id(feed.site, broker.username), partial(Core, method=method, peers=arguments.peers)
        )
        tags = options.tags_from(arguments, feed)
        bridge = Bridge(feed, host, options.other_broker_from(arguments), tags, arguments.base_topic)
        try:
            await bridge.run()
        finally:
            report_skipped(bridge.gateways.dropped + host.dropped)
