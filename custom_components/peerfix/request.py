"""What a bridge asks to be looked for, and which of its members a packet is from."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from bluetooth_data_tools import get_cipher_for_irk, resolve_private_address
from homeassistant.components.bluetooth import BluetoothServiceInfoBleak

from .const import VERSION

_MAX_BYTES = 1 << 20
_MIN_CONTENT_BYTES = 12  # anything shorter could be in a bystander's packets too


@dataclass(frozen=True)
class Request:
    """Each gives a member's id."""

    addresses: dict[str, str]
    contents: dict[bytes, str]
    fingerprints: dict[str, str]

    @classmethod
    def parse(cls, payload: str) -> "Request":
        """Raises ValueError."""
        try:
            fields = json.loads(payload) if len(payload) <= _MAX_BYTES else {}
            tables = [dict(fields[key].items()) for key in ("addresses", "contents", "fingerprints")]
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise ValueError("this is no request") from None
        if fields.get("v") != VERSION:
            raise ValueError("it is of another version; update peerfix and this integration")
        if not all(isinstance(member, str) and len(member) <= 64 for table in tables for member in table.values()):
            raise ValueError("an id must be short text")
        addresses, contents, fingerprints = tables
        contents = {bytes.fromhex(content): member for content, member in contents.items()}
        if any(len(content) < _MIN_CONTENT_BYTES for content in contents):
            raise ValueError("it would take in bystanders")
        return cls({address.upper(): member for address, member in addresses.items()}, contents, fingerprints)

    def member_behind(self, packet: BluetoothServiceInfoBleak, keys: Mapping[str, bytes]) -> str | None:
        """`keys` is by fingerprint."""
        uuids = (bytes.fromhex(uuid.replace("-", "")) for uuid in packet.service_uuids)
        for field in (*packet.manufacturer_data.values(), *packet.service_data.values(), *uuids):
            if len(field) >= _MIN_CONTENT_BYTES:
                for content, member in self.contents.items():
                    if content in field:
                        return member
        address = packet.address.upper()
        if address not in self.addresses and len(address) == 17:
            for fingerprint in self.fingerprints.keys() & keys.keys():
                if resolve_private_address(get_cipher_for_irk(keys[fingerprint]), address):
                    return self.fingerprints[fingerprint]
        return self.addresses.get(address)
