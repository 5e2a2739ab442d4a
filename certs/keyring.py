"""The CAs and the serving certificate that replicas share, and how they change over time.

A CA changes in three steps, an overlap apart: the new one is trusted; it signs; the old one is dropped.
So at every moment, what any replica presents is trusted by every client.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cryptography import x509

from certs.issuing import Authority, InvalidCertificate, Pair, is_issued_by, leaf_of, names_of, spelling

LEAF_LIFETIME = timedelta(days=30)
RENEW_BEFORE = timedelta(days=15)
"""Half its life: two weeks to notice a renewal that keeps failing."""

LONGEST_LEAF_LIFETIME = timedelta(days=365)
"""For a leaf that has to satisfy two clocks that disagree."""

CLIENT_LIFETIME = timedelta(days=365)
ROUTINE_OVERLAP = timedelta(days=400)
"""Longer than a client certificate lives, so its yearly renewal carries each scheduler to the new CA."""
CHANGE_BEFORE = ROUTINE_OVERLAP + 2 * LEAF_LIFETIME

RECOVERY_OVERLAP = timedelta(hours=1)
"""How long the CAs of a lost keyring stay trusted, for replicas that still serve under them."""


@dataclass(frozen=True)
class Keyring:
    """The trusted CAs, the keys that sign, and the serving pair."""

    trusted: tuple[x509.Certificate, ...]
    signer: Authority
    leaf: Pair | None = None
    successor: Authority | None = None
    next_step: datetime | None = None
    """When the successor takes over or, with none, when every CA but the signer is dropped."""
    overlap: timedelta = timedelta()

    @classmethod
    def create(cls, *, at: datetime, inherited: Iterable[x509.Certificate] = ()) -> Keyring:
        signer = Authority.create(at=at)
        old = tuple(dict.fromkeys(inherited))
        return cls((*old, signer.certificate), signer, next_step=at + RECOVERY_OVERLAP if old else None)

    def begin_change(self, *, at: datetime, overlap: timedelta) -> Keyring:
        successor = Authority.create(at=at)
        latest = self.signer.certificate.not_valid_after_utc - LEAF_LIFETIME
        return replace(
            self,
            trusted=(*self.trusted, successor.certificate),
            successor=successor,
            next_step=min(at + overlap, latest),
            overlap=overlap,
        )

    def advance(self, names: Collection[str], *, at: datetime, published: bool) -> Keyring:
        """What the keyring should be now. `published`: the API server trusts all of `trusted`."""
        return self._backdate(at)._step(at, published)._renew_leaf(names, at)

    def issue_client(self, name: str, *, at: datetime, lifetime: timedelta = CLIENT_LIFETIME) -> Pair:
        """From the CA that will last longest."""
        return (self.successor or self.signer).issue_client(name, at=at, lifetime=lifetime)

    def _backdate(self, at: datetime) -> Keyring:
        """A CA that was made under a clock that ran ahead would fail every handshake."""
        signer, successor = self.signer.valid_from(at), self.successor and self.successor.valid_from(at)
        current = {each.certificate.subject: each.certificate for each in (signer, successor) if each}
        trusted = tuple(current.get(each.subject, each) for each in self.trusted)
        return replace(self, trusted=trusted, signer=signer, successor=successor)

    def _step(self, at: datetime, published: bool) -> Keyring:
        left = self.signer.certificate.not_valid_after_utc - at
        due = self.next_step is not None and self.next_step <= at
        if self.successor and ((due and published) or left <= timedelta()):
            successor = self.successor
            return replace(self, signer=successor, successor=None, next_step=at + self.overlap)._step(
                at, False
            )
        if self.successor:
            return self
        if left <= timedelta():
            return Keyring.create(at=at)
        if left < CHANGE_BEFORE:
            return self.begin_change(at=at, overlap=ROUTINE_OVERLAP)
        if due and published:
            return Keyring((self.signer.certificate,), self.signer, self.leaf)
        return self

    def _renew_leaf(self, names: Collection[str], at: datetime) -> Keyring:
        try:
            leaf = leaf_of(self.leaf) if self.leaf else None
        except InvalidCertificate:
            leaf = None
        # Names are only ever added, so old and new replicas cannot fight during an upgrade.
        wanted = {*map(spelling, names), *(names_of(leaf) if leaf else ())}
        lifetime = LEAF_LIFETIME
        if leaf and at < leaf.not_valid_before_utc:
            # The new one ends no sooner, so that this one's maker has no cause to replace it in turn.
            lifetime = min(max(lifetime, leaf.not_valid_after_utc - at), LONGEST_LEAF_LIFETIME)
        elif leaf and wanted == names_of(leaf) and is_issued_by(leaf, self.signer.certificate):
            no_gain = leaf.not_valid_after_utc >= self.signer.certificate.not_valid_after_utc
            if leaf.not_valid_after_utc - at > RENEW_BEFORE or no_gain:
                return self
        return replace(self, leaf=self.signer.issue_server(wanted, at=at, lifetime=lifetime))
