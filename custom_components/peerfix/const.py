"""What this integration and `peerfix bridge` agree on. It imports nothing from peerfix, which is not installed here."""

DOMAIN = "peerfix"
VERSION = 1
ROOT = "peerfix-proxies"
INVENTORY_TOPIC = f"{ROOT}/inventory"
WANTED_FILTER = f"{ROOT}/+/wanted"
