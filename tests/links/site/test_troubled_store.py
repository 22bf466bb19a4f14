"""A door whose store is read-only or busy still obeys its site. Two daemons, and a real broker."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from msgspec import msgpack

from irisd.admin.people import Disable, Remove
from irisd.admin.settings import SetGroup
from irisd.admin.site import CreateSite, EvictDoor, GetSitePlace, InviteDoor, JoinSite
from irisd.daemon.client import connect
from irisd.daemon.storage.thread import RETRY_SECONDS
from irisd.errors import Fault
from irisd.links.site.reports import DoorReport
from irisd.store.reader import StoreReader
from irisd.store.store import Store
from tests.daemon.rig import Rig
from tests.store.disk import Disk
from tests.store.samples import add_member


class SiteRig(Rig):
    """Turning one turns all, since each waits on the others."""

    def __init__(self, folder, site):
        folder.mkdir()
        super().__init__(folder)
        self.site = site
        site.append(self)

    def turn(self, wait=0):
        for door in self.site:
            if door.daemon:
                Rig.turn(door, wait)

    def refuses(self, name):
        people = lambda: self.daemon.controller.door.access.people  # noqa: E731
        self.until(lambda: f"id-{name}" not in people() or not people()[f"id-{name}"].active)
        return not self.visit(name)

    @contextmanager
    def busy_store(self):
        """As during a long import."""
        done = threading.Event()
        self.daemon.store_thread.executor.submit(done.wait)
        try:
            yield
        finally:
            done.set()


@pytest.fixture
def pair(tmp_path, broker, monkeypatch):
    """A manager, another door, and the disk of each. Ada and Grace may use both doors."""
    site = []
    front, back = (SiteRig(tmp_path / name, site) for name in ("front", "back"))
    front.disk, back.disk = (Disk(monkeypatch, door.state_dir) for door in site)
    with Store(front.state_dir) as store:
        add_member(store, "Ada")
        add_member(store, "Grace")
    for door in site:
        name = door.state_dir.parent.name
        door.start(f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\ndoor_id = "{name}"\n')
    front.operate(CreateSite("front"))
    front.operate(SetGroup("front", [("front", "always"), ("back", "always")]))
    back.operate(JoinSite(front.operate(InviteDoor("back", False)).invitation))
    back.until(lambda: back.status.eyes == 2)
    yield site
    for door in site:
        door.stop()


def site_lockdown(door, on):
    with connect(door.state_dir) as client:
        return msgpack.decode(client.site_lockdown(on), type=list[DoorReport])


def test_a_read_only_door_obeys_bans_that_it_hears_and_those_that_it_missed(pair):
    front, back = pair
    back.disk.error_code, back.disk.fails_at = sqlite3.SQLITE_READONLY, "BEGIN"
    front.operate(Disable("Ada"))
    assert back.refuses("ada")
    assert back.visit("grace")

    back.stop()  # with no runtime folder, so it must hear of Ada again
    front.operate(Remove("Grace"))
    back.start()
    assert back.refuses("ada")
    assert back.refuses("grace")

    front.stop()
    back.disk.error_code = None
    back.settle()
    back.advance(RETRY_SECONDS + 0.5)
    back.settle()
    with StoreReader(back.state_dir) as store:
        assert [(person.name, person.active) for person in store.people()] == [("Ada", False)]


def test_a_read_only_door_gives_and_obeys_a_site_lockdown(pair):
    front, back = pair
    for door in pair:
        door.disk.error_code = sqlite3.SQLITE_READONLY
    with pytest.raises(Fault, match="holds here and was sent to the other doors"):
        front.alongside(site_lockdown, front, True)
    back.until(lambda: back.status.lockdown)
    for _ in range(2):
        back.settle()
    assert not (front.visit() or back.visit())


def test_a_read_only_door_that_is_evicted_admits_nobody(pair):
    front, back = pair
    back.disk.error_code = sqlite3.SQLITE_READONLY
    front.operate(EvictDoor("back"))
    back.until(lambda: back.status.lockdown)
    assert back.operate(GetSitePlace()).is_inside  # as far as its store knows


def test_a_site_lockdown_waits_for_neither_door_s_store(pair):
    front, back = pair
    with ThreadPoolExecutor(1) as pool:
        with front.busy_store(), back.busy_store():
            order = pool.submit(site_lockdown, front, True)
            back.until(lambda: back.status.lockdown)
            assert not (front.visit() or back.visit())
        front.until(order.done)
    assert all(report.confirmed for report in order.result())
    assert not back.visit()
    front.alongside(site_lockdown, front, False)
    assert front.visit() and back.visit()
