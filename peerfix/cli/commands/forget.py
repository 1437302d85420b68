"""Make every agent forget what it has learned of the site, marks included, and delete this machine's files of it.
On a secured broker that takes an administrator's credentials."""

from argparse import ArgumentParser, Namespace

from peerfix.broker.errors import DeniedError, LoginError
from peerfix.cli import options
from peerfix.services.forgetting import forget_here, order_fleet_to_forget
from peerfix.shared import tasks
from peerfix.shared.errors import BrokerError


def configure(parser: ArgumentParser) -> None:
    options.add_site(parser)
    options.add_broker(parser)


def run(arguments: Namespace) -> None:
    name, broker = options.site_from(arguments).topic_name, options.broker_from(arguments)
    try:
        tasks.run(order_fleet_to_forget(broker, name))
    except (DeniedError, LoginError) as error:
        raise BrokerError(f"nothing was forgotten: {error}") from None
    except BrokerError as error:
        alone = f"this machine has forgotten ({forget_here(name)} file(s) deleted); other agents may teach it again"
        if arguments.broker or arguments.credentials:
            raise BrokerError(f"{error}, so only {alone}") from None
        print(f"No broker runs here, so only {alone}.")
    else:
        forget_here(name)
        print(f"The agents of {name} were told to forget. One that is off will when it is back.")
