"""Who belongs to a site: each door's keys, and the list of doors that managers sign.

A door has an X25519 key, whose public half is its id, and an Ed25519 key for signatures. There is
no key common to the site, so an evicted door takes no secret of the others with it.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct, field, msgpack

from irisd.errors import BadInput

KEY_BYTES = 32
_DOOR_NAME = r"\A[a-z0-9][a-z0-9_-]{0,63}\Z"

DoorId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
DoorName = Annotated[str, Meta(pattern=_DOOR_NAME)]
Key = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


def checked_door_name(typed: str) -> str:
    name = typed.strip().lower()
    if not re.match(_DOOR_NAME, name):
        raise BadInput(
            "a door's name may have up to 64 letters a-z, digits, hyphens or underscores, "
            "and begins with a letter or a digit"
        )
    return name


def canonical(value: Any) -> bytes:
    """Equal values give equal bytes, at every door."""
    return msgpack.encode(value, order="deterministic")


def digest_of(content: bytes) -> bytes:
    import hashlib  # here, since it adds 3.5 MB to a door that is in no site

    return hashlib.sha256(content).digest()[:16]


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


class SiteDoor(Struct, frozen=True):
    id: DoorId
    name: DoorName
    manager: bool
    verifying_key: Key


class Signed(Struct, frozen=True, array_like=True):
    """Content that any door may pass on. With no signature, it has only its sender's word."""

    content: bytes
    signer: str = ""  # a door's id
    signature: bytes = b""


class PrivateKeys(Struct, frozen=True):
    agreement: Key = field(default_factory=new_key)
    signing: Key = field(default_factory=new_key)

    def __repr__(self) -> str:
        return "PrivateKeys(...)"


class Keyring:
    """One door's keys, bound to one site.

    It imports cryptography only when used, since every command loads this module.
    """

    def __init__(self, site: str, keys: PrivateKeys) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

        self.site = site
        self._agreement = X25519PrivateKey.from_private_bytes(keys.agreement)
        self._signing = Ed25519PrivateKey.from_private_bytes(keys.signing)
        self.id = self._agreement.public_key().public_bytes_raw().hex()
        self.verifying_key = self._signing.public_key().public_bytes_raw()

    def sign(self, purpose: str, content: bytes) -> Signed:
        return Signed(content, self.id, self._signing.sign(self._label(purpose) + content))

    def is_from_manager(self, purpose: str, signed: Signed, members: "Membership") -> bool:
        """Whether it bears the signature of a manager that has not been evicted."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        door = members.live.get(signed.signer)
        if door and door.manager:
            with suppress(InvalidSignature, ValueError):
                key = Ed25519PublicKey.from_public_bytes(door.verifying_key)
                key.verify(signed.signature, self._label(purpose) + signed.content)
                return True
        return False

    def pair_key(self, sender: str, recipient: str) -> bytes:
        """The key for one direction between this door and another. ValueError if an id is bad."""
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        other = recipient if sender == self.id else sender
        secret = self._agreement.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(other)))
        label = self._label(f"from {sender} to {recipient}")
        return HKDF(SHA256(), KEY_BYTES, salt=None, info=label).derive(secret)

    def _label(self, purpose: str) -> bytes:
        return f"irisd site 1 {self.site} {purpose}\0".encode()


class DoorList(Struct, frozen=True):
    """Both parts only grow, so two lists merge by union and an eviction is for ever."""

    doors: dict[DoorId, SiteDoor] = {}
    evicted: frozenset[DoorId] = frozenset()

    def joined(self, other: "DoorList") -> "DoorList":
        return DoorList(other.doors | self.doors, self.evicted | other.evicted)

    def includes(self, other: "DoorList") -> bool:
        return self.doors.keys() >= other.doors.keys() and self.evicted >= other.evicted


class Membership(Struct, frozen=True, dict=True):
    """The doors as this one knows them, and the signed lists that would convince another."""

    known: DoorList
    proofs: tuple[Signed, ...] = ()

    @cached_property
    def live(self) -> dict[str, SiteDoor]:
        doors = self.known.doors.items()
        return {id_: door for id_, door in doors if id_ not in self.known.evicted}

    @cached_property
    def digest(self) -> bytes:
        return digest_of(canonical([sorted(self.known.doors), sorted(self.known.evicted)]))

    def named(self, name: str) -> list[SiteDoor]:
        return [door for door in self.live.values() if door.name == name]

    def changed(self, keyring: Keyring, change: DoorList) -> "Membership":
        """A manager's own change, signed."""
        known = self.known.joined(change)
        return Membership(known, _with_proof(self.proofs, keyring.sign("doors", canonical(known))))

    def convinced(self, keyring: Keyring, proofs: Iterable[Signed]) -> "Membership":
        """Takes each list that a manager has signed, and then those of the managers it names.

        So a door that was off while all of its managers were replaced still finds the new ones.
        """
        result, waiting = self, [proof for proof in proofs if proof not in self.proofs]
        while proof := next(
            (each for each in waiting if keyring.is_from_manager("doors", each, result)), None
        ):
            waiting.remove(proof)
            result = Membership(
                result.known.joined(_read(proof)), _with_proof(result.proofs, proof)
            )
        me = result.live.get(keyring.id)
        if me and me.manager and result.known != self.known:
            # Its own word keeps the news alive, should the first signer be evicted.
            result = result.changed(keyring, DoorList())
        return result


def _read(proof: Signed) -> DoorList:
    return msgpack.decode(proof.content, type=DoorList)


def _with_proof(proofs: tuple[Signed, ...], new: Signed) -> tuple[Signed, ...]:
    """Of one manager's lists, only those are kept that no other includes."""
    doors = _read(new)
    same_signer = {old: _read(old) for old in proofs if old.signer == new.signer}
    if any(old.includes(doors) for old in same_signer.values()):
        return proofs
    outdated = {old for old, listed in same_signer.items() if doors.includes(listed)}
    return (*(old for old in proofs if old not in outdated), new)
