"""Asking other doors for the records that differ from ours, and for the eyes that we lack."""

from itertools import islice

from irisd.admin.base import Context
from irisd.admin.site import JoinStage
from irisd.admin.site_members import SiteDoor
from irisd.links.site.exchange import Exchange, Pending
from irisd.links.site.messages import (
    BATCH_BYTES,
    BATCH_RECORDS,
    MOST_DIGESTS,
    Compare,
    Eyes,
    Fetch,
    Listing,
    WantEyes,
)
from irisd.links.site.replica import BUCKETS

LISTING_RECORDS = 2000  # about 120 kB of digests in one answer


def begin_pulls(exchange: Exchange) -> None:
    """A manager hears every door at once. The others pull from one door at a time."""
    index, is_manager = exchange.replica.index, exchange.replica.is_manager
    busy = {r.door for r in exchange.requests.values() if isinstance(r.message, Compare | Fetch)}
    for door, peer in exchange.sources():
        roots = index.root, peer.summary.root
        differs = (
            peer.differed and roots[0] != roots[1]
        ) or exchange.stage is JoinStage.CATCHING_UP
        # A door that is only behind has nothing for a manager, and pulls by itself.
        is_worthwhile = door.manager or peer.summary.has_news or not is_manager
        is_free = door.id not in busy and (is_manager or not busy)
        if differs and is_worthwhile and is_free and peer.pulled != roots:
            exchange.ask(door.id, Compare(index.sums(), 0))
            busy.add(door.id)
            peer.differed = False


def listing_for(exchange: Exchange, request: Compare) -> Listing:
    index = exchange.replica.index
    digests, end = index.differing(request.sums, request.start, LISTING_RECORDS)
    return Listing(digests, end, index.root, nonce=request.nonce)


def take_listing(exchange: Exchange, pull: Pending, listing: Listing) -> None:
    index = exchange.replica.index
    pull.keys = [key for key, digest in listing.digests.items() if index.get(key) != digest]
    pull.next_bucket = max(listing.end, pull.next_bucket + 1)
    pull.their_root = pull.their_root or listing.root


def go_on(exchange: Exchange, pull: Pending) -> bool:
    """Asks for the next part of a pull. False if there is none."""
    if pull.keys:
        following = exchange.ask(pull.door, Fetch(pull.keys[:BATCH_RECORDS]))
    elif pull.next_bucket < BUCKETS:
        sums = exchange.replica.index.sums()
        following = exchange.ask(pull.door, Compare(sums, pull.next_bucket))
    else:
        return False
    following.keys = pull.keys[BATCH_RECORDS:]
    following.next_bucket, following.their_root = pull.next_bucket, pull.their_root
    return True


def ask_for_eyes(exchange: Exchange) -> None:
    missing = exchange.replica.missing_eyes
    if not missing or exchange.stage is not JoinStage.MEMBER:
        return
    if any(isinstance(request.message, WantEyes) for request in exchange.requests.values()):
        return
    for door, peer in exchange.sources():
        wanted = (id_ for id_ in missing if id_ not in peer.withheld_eyes)
        ids = list(islice(wanted, MOST_DIGESTS))
        if ids and (door.manager or exchange.replica.is_manager):
            exchange.ask(door.id, WantEyes(ids))
            return


def eyes_for(exchange: Exchange, context: Context, door: SiteDoor, request: WantEyes) -> Eyes:
    eyes, withheld, size = [], [], 0
    for eye_id in request.ids:
        whole = exchange.replica.eye_for(context, eye_id, None if door.manager else door.name)
        if whole is None:
            withheld.append(eye_id)
            continue
        eyes.append(whole)
        size += len(whole.template or b"") + len(whole.textures or b"")
        if size > BATCH_BYTES or len(eyes) == BATCH_RECORDS:
            break
    return Eyes(eyes, withheld, nonce=request.nonce)
