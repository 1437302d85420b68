"""Ids of devices, and the radio identities that stand for them."""

import re
import unicodedata
import zlib
from functools import lru_cache
from hashlib import sha256
from itertools import chain, count

from peerfix.shared.errors import quote

# No leading hyphen: a shell would take the id for an option, a spreadsheet for a formula.
ID_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}"
_ID = re.compile(ID_PATTERN)
_ADDRESS = re.compile(r"(?:address:)?((?:[0-9a-f]{2}[:-]?){6})")
_IBEACON = re.compile(r"(?:ibeacon:)?((?:[0-9a-f]-?){32})[:/_-](\d{1,5})[:/_-](\d{1,5})")
_EDDYSTONE = re.compile(r"(?:eddystone:)?([0-9a-f]{20})[:/_-]([0-9a-f]{12})")
# ESPresense writes the namespace's fifth byte twice.
_EDDY = re.compile(r"eddy:([0-9a-f]{8})([0-9a-f]{2})\2?([0-9a-f]{10})-([0-9a-f]{12})")
IRK_PREFIX, FINGERPRINT_PREFIX = "irk:", "fingerprint:"
_IRK = re.compile(r"(?:espresense:)?(irk:[0-9a-f]{32})")
_SECRET = re.compile(r"(?i)(?<![a-z])irk:")
_PLAIN = re.compile(FINGERPRINT_PREFIX + r"[0-9a-f]{16}|(espresense|theengs|proxy):[^/+#]{1,128}")
IDENTITY_FORMS = "AA:BB:CC:DD:EE:FF, ibeacon:UUID:MAJOR:MINOR, eddystone:NAMESPACE:INSTANCE, irk:KEY or espresense:NAME"


@lru_cache(4096)
def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def not_an_id(text: str) -> str:
    return f"{quote(text)} cannot be an id: use 1 to 64 of A-Z, a-z, 0-9, _ and -, with no - in front"


def to_id(text: str) -> str:
    """The nearest id to free text. A checksum keeps apart names that would lose letters."""
    if is_id(text):
        return text
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", plain).strip("-")
    if slug and plain.isascii() and len(slug) <= 64:
        return slug
    return f"{slug[:40]}_{zlib.crc32(text.encode()):08x}"


def claim_id(taken: set[str], *wishes: str) -> str:
    """The first wish that is free as an id, or else the last with a number. `taken` is in lower case, and gains it."""
    ids = [to_id(wish) for wish in wishes]
    numbered = (f"{ids[-1][:56]}_{number}" for number in count(2))
    claimed = next(id_ for id_ in chain(ids, numbered) if id_.lower() not in taken)
    taken.add(claimed.lower())
    return claimed


def canonical_identity(text: str) -> str | None:
    """The one spelling of an address, iBeacon, Eddystone-UID, IRK or gateway's name; None if `text` is none of them."""
    text = text.strip().lower()
    if match := _ADDRESS.fullmatch(text):
        return bytes.fromhex(re.sub("[:-]", "", match[1])).hex(":")
    if (match := _IBEACON.fullmatch(text)) and max(int(match[2]), int(match[3])) <= 0xFFFF:
        return f"ibeacon:{match[1].replace('-', '')}:{int(match[2])}:{int(match[3])}"
    if match := _EDDYSTONE.fullmatch(text):
        return f"eddystone:{match[1]}:{match[2]}"
    if match := _EDDY.fullmatch(text):
        return f"eddystone:{match[1]}{match[2]}{match[3]}:{match[4]}"
    if match := _IRK.fullmatch(text):
        return match[1]
    return text if _PLAIN.fullmatch(text) else None


def is_secret(identity: str) -> bool:
    """Whether it holds an identity resolving key, in any spelling, or what is left of a mistyped one."""
    return _SECRET.search(identity) is not None


def without_key(identity: str) -> str:
    """A key's fingerprint in place of the key; anything else as it is.

    Whoever holds the key, as ESPresense and Home Assistant do, can tell that the fingerprint means it.
    Nobody can resolve an address with it.
    """
    match = _IRK.fullmatch(identity.strip().lower())
    return FINGERPRINT_PREFIX + sha256(match[1].encode()).hexdigest()[:16] if match else identity


def espresense_slug(name: str) -> str:
    """What an ESPresense node that was given this name calls itself in topics."""
    return re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_").lower()
