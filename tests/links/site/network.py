"""Doors with real stores and the real protocol, on a broker and a clock that a test controls."""

import shutil
from collections import deque
from datetime import timedelta

from irisd.access.edits import Rights
from irisd.access.people import new_id
from irisd.access.rights import refusal
from irisd.admin import backup, dispatch, transfer
from irisd.admin.bans import HeldBans
from irisd.admin.base import Context
from irisd.admin.enrollment import Enroll, LookUpCandidate
from irisd.admin.people import AddPerson
from irisd.admin.restore import PlanRestore, Restore
from irisd.admin.settings import SetLockdown
from irisd.admin.site import CreateSite, InviteDoor, JoinSite, read_identity
from irisd.links.site.messages import address
from irisd.links.site.protocol import SiteProtocol
from irisd.store.store import Store
from tests.store.samples import NOW


class Network:
    """The broker. `recorded` is all that it has ever seen."""

    def __init__(self, folder):
        self.folder = folder
        self.doors = {}
        self.seconds = 0.0
        self.queue = deque()  # of a door and a payload
        self.retained, self.recorded = {}, []
        self.loses = lambda door: False

    def door(self, name):
        """A blank card, in place of any that had the name."""
        if old := self.doors.get(name):
            old.stop()
            old.store.close()
            shutil.rmtree(old.store.state_dir)
        self.doors[name] = SimulatedDoor(self, name)
        return self.doors[name]

    def create(self, name):
        door = self.doors.get(name) or self.door(name)
        door.call(CreateSite(name))
        return door

    def join(self, name, inviter, manager=False, door=None):
        door = door or self.door(name)
        door.call(JoinSite(inviter.call(InviteDoor(name, manager)).invitation))
        self.deliver()
        return door

    def publish(self, sender, packet):
        self.recorded.append(packet)
        if packet.retain:
            self.retained[packet.topic] = packet.payload
        for door in self.doors.values():
            if door is not sender and door.hears(packet.topic) and not self.loses(door):
                self.queue.append((door, packet.payload))

    def deliver(self, most=None):
        count = 0
        while self.queue and count != most:
            door, payload = self.queue.popleft()
            if door.online:
                door.receive(payload)
            count += 1
            assert count < 20_000, "the doors never fall silent"

    def wait(self, seconds, step=1):
        self.deliver()
        for _ in range(0, seconds, step):
            self.seconds += step
            for door in self.doors.values():
                door.step("tick")
            self.deliver()

    def close(self):
        for door in self.doors.values():
            door.store.close()


class SimulatedDoor:
    """It does what the link and the daemon do, at once and in one thread."""

    def __init__(self, network, name):
        self.network, self.name = network, name
        self.store = Store(network.folder / name)
        self.store.check()
        self.protocol = None
        self.running = self.online = True
        self.clock_error = timedelta()
        self.held_bans = HeldBans()

    @property
    def now(self):
        return NOW + timedelta(seconds=self.network.seconds) + self.clock_error

    def context(self):
        self.store.database.rows("PRAGMA synchronous = OFF")
        return Context(self.store, "site", self.now, clock_trusted=True, held_bans=self.held_bans)

    def call(self, operation):
        self.context()
        request = dispatch.encode_request(operation)
        done = dispatch.perform(self.store, request, actor="pat", clock_trusted=True, now=self.now)
        result = dispatch.decode_reply(operation, done.reply)
        restored = isinstance(operation, Restore)
        if self.running and (done.people or done.settings_changed or restored):
            identity = read_identity(self.store)
            if (
                self.protocol
                and identity
                and self.protocol.identity.keys == identity.keys
                and not restored
            ):
                self.step("changed", identity, done.people)
            else:
                self.start()
        return result

    def step(self, method, *arguments):
        if self.protocol:
            context = self.context()
            getattr(self.protocol, method)(context, self.network.seconds, *arguments)
            self.held_bans = self.held_bans.adding(context.refused_bans)
            self.flush()

    def flush(self):
        packets = self.protocol.outgoing.copy()
        self.protocol.outgoing.clear()
        for packet in packets if self.online else []:
            self.network.publish(self, packet)

    def receive(self, payload):
        self.step("receive", payload)

    def hears(self, topic):
        if not (self.protocol and self.online):
            return False
        return topic in ("all", address(self.protocol.id)) or topic.startswith("latest/")

    def start(self):
        self.running, identity = True, read_identity(self.store)
        self.protocol = identity and SiteProtocol(self.context(), identity)
        if self.online:
            self.connect()

    def stop(self):
        self.running, self.protocol = False, None

    def connect(self):
        self.online = True
        self.network.queue += [(self, payload) for payload in self.network.retained.values()]
        self.step("connected")

    def disconnect(self):
        self.online = False

    # What an administrator does and sees

    def add(self, name, *groups, **rights):
        """Lists someone, and enrols an eye whose bytes spell their name."""
        self.call(AddPerson(name, Rights(groups=groups, **rights)))
        self.enroll(name)

    def enroll(self, name, side="left"):
        iris = f"iris of {name}".encode()
        candidate = self.call(LookUpCandidate(name))
        assert self.call(Enroll(candidate, side, iris, iris * 2, 3, self.store.last_serial()))

    def lock_down_site(self, on):
        if on:
            self.call(SetLockdown(True))
        self.step("order_lockdown", new_id() if on else None)
        if not on:
            self.call(SetLockdown(False))

    def backup(self):
        return list(backup.backup_batches(self, self.call(transfer.ReadHead())))

    def restore(self, batches):
        with transfer.staging(self) as token:
            for batch in batches:
                self.call(transfer.Stage(token, batch))
            self.call(Restore(token, self.call(PlanRestore(token))))

    def admitted(self):
        """The names of those who have an eye here, and would be let in now."""
        store, calendar = self.store, self.store.calendar()
        return {
            person.name
            for person in store.people()
            if store.enrollments(person.id)
            and not refusal(
                person, calendar, self.now, clock_trusted=True, lockdown=store.lockdown()
            )
        }

    def eyes(self):
        return sorted(self.store.person(eye.person).name for eye in self.store.enrollments())

    def in_step_with(self, other):
        ours, theirs = self.protocol.replica, other.protocol.replica
        return ours.index.root == theirs.index.root and not ours.missing_eyes
