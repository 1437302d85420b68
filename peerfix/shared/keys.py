"""Telling identity resolving keys from other text, so that none is shown or passed on."""

import re
from collections.abc import Iterable

from peerfix.shared.names import is_secret, without_key

_KEY_LIKE = re.compile(
    r"""(?ix)
    (?P<public> (?:ibeacon|eddystone):[0-9a-f:-]+ )
    | (?P<label> (?<![a-z])irk["']?[ ]?[:=][ ]?["']? ) [\w+/=:-]{0,64}\d[\w+/=:-]*
    | (?<![a-z0-9]) (?=[a-z]*\d) [a-z0-9]{20,} [a-z0-9+/]*=*    # also with a wrong or missing digit
    | [a-z0-9+/]{21,23} =+                                      # base64, as Apple's keychain gives it
    | (?: (?:0x)?[0-9a-f]{2}[-:,\ ]{0,2} ){11,} [0-9a-f]{2}     # in groups
    """
)


def public_identities(identities: Iterable[str]) -> list[str]:
    """Each key as its fingerprint. What is left of a mistyped key is dropped."""
    return [identity for identity in map(without_key, identities) if not is_secret(identity)]


def public_name(name: str) -> str:
    """ESPresense names a phone after its key until it is given an alias."""
    return hide_keys(name) if is_secret(name) else name


def public_patterns(patterns: Iterable[str]) -> list[str]:
    return [public_name(without_key(pattern)) for pattern in patterns]


def hide_keys(text: str) -> str:
    """Free text with `...` in place of whatever might be a key, however it is spelled."""
    return _KEY_LIKE.sub(lambda found: found["public"] or f"{found['label'] or ''}...", text)
