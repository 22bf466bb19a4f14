"""Measures a site against a real Mosquitto on loopback: python -m tests.links.site.measure PART

latency   three daemons: a ban, a lockdown, a door that was off, and memory with 400 eyes
memory    only the memory of a manager and another door, after commands and visits
join      10,000 people: a blank daemon joins, decisions during a sync, the cost of one change
many      50 doors in one process converge on 10,000 people, or on the number that follows
"""

import itertools
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import msgpack

from irisd.access.edits import Rights
from irisd.access.people import Consent, Person, new_id
from irisd.admin.base import Context
from irisd.admin.people import Disable, SetRights
from irisd.admin.settings import SetGroup
from irisd.admin.site import CreateSite, InviteDoor, JoinSite
from irisd.cli.connection import connect
from irisd.cli.options import Options
from irisd.config import MqttConfig
from irisd.daemon import client
from irisd.links.site.link import SiteLink
from irisd.links.site.reports import AskDoors, DoorReport
from irisd.recognition.enrollment import enroll
from irisd.store.records import Eye, WholeEye
from irisd.store.store import Store
from irisd.synthetic.eyes import eye_image
from irisd.vision.capture import capture_iris
from irisd.vision.encoders.registry import DEFAULT_ENCODER
from tests.links.mqtt_peers import Hub, Mosquitto
from tests.links.real_door import NAMES, RealDoor
from tests.manual import ROOT

PEOPLE, DOORS, REPEATS, VISITS = 10_000, 50, 20, 10
DIFFERENT_EYES = 20  # the rest repeat them, which costs a sync and a search the same


def fill(state_dir, count, groups_of):
    """People with one real enrolment each, of three frames."""
    eyes = [
        enroll([capture_iris(eye_image(100 + n, seed), None) for seed in range(3)], DEFAULT_ENCODER)
        for n in range(DIFFERENT_EYES)
    ]
    now = datetime.now(UTC)
    with Store(state_dir) as store, store.transaction():
        for number, parts in zip(range(count), itertools.cycle(eyes)):
            facts = {"consent": Consent(now, "root"), "groups": groups_of(number)}
            store.save_person(person := Person(new_id(), f"Person {number}", **facts))
            store.add_eye(WholeEye(Eye(new_id(), person.id, "left", 0, now, 3), *parts))
    print(f"{count:,} people, with eyes of {sum(map(len, eyes[0])):,} bytes")


def until(condition, pause=0.002, patience=900):
    started = time.monotonic()
    while not condition():
        assert time.monotonic() - started < patience, "it never happened"
        time.sleep(pause)
    return time.monotonic() - started


def show(label, seconds):
    median, most = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{label}: median {median:,.0f} ms, most {most:,.0f} ms, of {len(seconds)}", flush=True)


class SiteDaemon(RealDoor):
    def __init__(self, folder, broker):
        super().__init__(folder)
        folder.mkdir()
        self.state = folder / "state"
        self.call = connect(Options(None, self.state, False)).call
        self.section = (
            f'[mqtt]\nhost = "localhost"\nport = {broker.tls_port}\nusername = "door"\n'
            f'ca_file = "{broker.ca_file}"\npassword_file = "{broker.password_file}"\n'
            f'door_id = "{folder.name}"\n'
        )
        self.configure(self.section)

    def join(self, manager):
        self.call(JoinSite(manager.call(InviteDoor(self.folder.name, False)).invitation))

    def reports(self):
        with client.connect(self.state) as daemon:
            answer = daemon.ask_site(msgpack.encode(AskDoors()))
        return msgpack.decode(answer, type=list[DoorReport])

    def logged(self, kind, since):
        return any(event["event"] == kind for event in self.events[since:])

    def processes(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [self.process.pid, *(int(pid) for task in tasks for pid in task.read_text().split())]

    def megabytes(self, field):
        """Of the relay's process, then each child."""
        sizes = []
        for pid in self.processes():
            with suppress(OSError, IndexError):
                text = Path(f"/proc/{pid}/status").read_text()
                sizes.append(round(int(text.split(f"{field}:")[1].split()[0]) / 1000))
        return sizes

    def cpu_seconds(self):
        """Without the worker's, since it watches the camera whatever the site does."""
        folders = [Path(f"/proc/{pid}") for pid in self.processes()]
        counted = [each for each in folders if b"worker" not in (each / "cmdline").read_bytes()]
        tasks = (task for each in counted for task in (each / "task").iterdir())
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def until_logged(doors, kind, order):
    """A door prints an event only once it decides by the change."""
    marks, started = [len(door.events) for door in doors], time.monotonic()
    ordering = threading.Thread(target=order)
    ordering.start()
    until(lambda: all(door.logged(kind, mark) for door, mark in zip(doors, marks, strict=True)))
    seconds = time.monotonic() - started
    ordering.join()
    return seconds


def site_of(folder, broker, held, count, others):
    front = SiteDaemon(folder / "front", broker)
    front.enrol_members()
    front.configure(front.section)
    fill(front.state, count - len(NAMES), lambda _: ("all",))
    front.call(CreateSite("front"))
    front.call(SetGroup("all", [(name, "always") for name in ("front", *others)]))
    for name in NAMES.values():
        front.call(SetRights(name, Rights(groups=("all",))))
    doors = [front, *(SiteDaemon(folder / name, broker) for name in others)]
    for door in doors:
        held.callback(door.stop)
        door.start()
    return doors


def in_step(front):
    return until(lambda: all(report.in_step for report in front.reports()), pause=0.5)


def one_change(doors, broker):
    front, people = doors[0], (f"Person {number}" for number in range(REPEATS))
    front.call(Disable("Person 90"))
    time.sleep(6)
    with closing(Hub(broker, "sizes")) as hub:
        used = sum(door.cpu_seconds() for door in doors)
        seconds = [
            until_logged(doors, "disabled", lambda n=n: front.call(Disable(n))) for n in people
        ]
        used = sum(door.cpu_seconds() for door in doors) - used
    show("A ban, until every door has it", seconds)
    sizes = [len(payload) for topic, payload in hub.heard if topic.endswith("/all")]
    print(f"  {statistics.median(sizes):.0f} bytes, {1000 * used / REPEATS:.0f} ms of CPU in all")


def latency(folder, broker, held):
    doors = front, back, lab = site_of(folder, broker, held, 400, ["back", "lab"])
    for door in (back, lab):
        door.join(front)
    until(lambda: len(front.reports()) == len(doors), pause=0.5)
    in_step(front)
    one_change(doors, broker)
    command = [until_logged(doors, "disabled", lambda n=n: front.irisd("disable", f"Person {n}"))
               for n in range(30, 40)]  # fmt: skip
    show("The same, from starting `irisd disable`", command)
    elsewhere = [until_logged(doors, "disabled", lambda n=n: lab.call(Disable(f"Person {n}")))
                 for n in range(40, 50)]  # fmt: skip
    show("A ban at a door that is no manager", elsewhere)
    seconds = []
    for _ in range(10):
        seconds.append(until_logged(doors, "lockdown", lambda: lab.irisd("lockdown", "--site")))
        front.irisd("lockdown", "--end", "--site")
    show("A lockdown, from starting `irisd lockdown --site`", seconds)
    restarts, outages = [], []
    for number in range(50, 55):
        lab.stop(kill=True)
        front.call(Disable(f"Person {number}"))
        started = time.monotonic()
        lab.start()
        until(lambda: lab.logged("disabled", 0))
        restarts.append(time.monotonic() - started)
        broker.process.kill()
        broker.process.wait()
        front.call(Disable(f"Person {number + 10}"))
        time.sleep(9)  # until the doors try least often
        outages.append(until_logged([back, lab], "disabled", broker.start))
    show("A ban at a door that was off, from starting its daemon", restarts)
    show("A ban made while the broker was dead, from starting it", outages)
    show_memory(doors)


def memory(folder, broker, held):
    doors = front, back = site_of(folder, broker, held, 400, ["back"])
    back.join(front)
    until(lambda: back.status().eyes == 400, pause=0.5)
    show_memory(doors)


def show_memory(doors):
    """Of the relay's process, the worker and, while it stays, the process for commands."""

    def line(door, when, field="VmRSS"):
        sizes = door.megabytes(field)
        print(f"{door.folder.name}, {door.status().eyes} eyes, {when}: {sum(sizes)} MB {sizes}")

    for door in doors:
        for _ in range(VISITS):
            assert door.visit()["event"] == "granted"
        door.irisd("list")
        line(door, "just after a command")
    until(lambda: all(len(door.processes()) == 2 for door in doors), pause=1)
    for door in doors:
        line(door, f"after {VISITS} visits")
        line(door, "the most", "VmHWM")


def decisions(door, more):
    """From arriving at the simulated camera to the decision, and the length of each unlock."""
    waits, pulses = [], []
    while more(len(waits)):
        since, arrived = len(door.events), datetime.now(UTC)
        door.visit(until=["locked"])
        times = {e["event"]: datetime.fromisoformat(e["time"]) for e in door.events[since:]}
        waits.append((times["granted"] - arrived).total_seconds())
        pulses.append((times["locked"] - times["unlocked"]).total_seconds())
    return waits, pulses


def join(folder, broker, held):
    with ExitStack() as small:
        (folder / "small").mkdir()
        front, back = site_of(folder / "small", broker, small, 100, ["back"])
        back.join(front)
        until(lambda: back.status().eyes == 100, pause=0.2)
        one_change([front, back], broker)
    front, back = site_of(folder, broker, held, PEOPLE, ["back"])
    used = back.cpu_seconds(), front.cpu_seconds()
    back.join(front)
    seconds = until(lambda: back.status().eyes == PEOPLE, pause=0.5)
    print(f"A blank door took {PEOPLE:,} people and eyes in {seconds:.0f} s")
    there, here = back.cpu_seconds() - used[0], front.cpu_seconds() - used[1]
    print(f"  CPU {there:.0f} s there, {here:.0f} s at the manager")
    print(f"  peak MB there {back.megabytes('VmHWM')}, at the manager {front.megabytes('VmHWM')}")
    in_step(front)
    one_change([front, back], broker)

    lab = SiteDaemon(folder / "lab", broker)
    held.callback(lab.stop)
    lab.start()
    back.stop()
    front.call(SetGroup("visitors", [("lab", "always"), ("front", "always")]))
    for name in NAMES.values():
        front.call(SetRights(name, Rights(groups=("visitors",))))
    lab.join(front)
    until(lambda: lab.status().eyes == len(NAMES), pause=0.5)
    front.call(SetGroup("all", [("lab", "always")]))
    during = decisions(lab, lambda _: lab.status().eyes < PEOPLE)
    time.sleep(30)  # for its events to go out
    after = decisions(lab, lambda count: count < REPEATS)
    for label, (waits, pulses) in (("while it takes every eye", during), ("afterwards", after)):
        show(f"Arrival to decision {label}", waits)
        show("  a pulse of 200 ms", pulses)


class BareDoor:
    """A store and the site's link, with no camera or relay."""

    def __init__(self, folder, broker):
        self.store, self.thread = Store(folder), ThreadPoolExecutor(1)
        self.link = SiteLink(MqttConfig("127.0.0.1", broker.port))
        self.fault = None

    def run_on_store(self, job, actor):
        return self.thread.submit(lambda: job(Context(self.store, actor, datetime.now(UTC), True)))

    def set_fault(self, _part, cause):
        if cause != self.fault:
            print("fault:", cause)
        self.fault = cause

    def call(self, operation):
        def job(context):
            result = operation.run(context)
            self.link.on_store_change(sorted(context.changed_people))
            return result

        return self.run_on_store(job, "pat").result()

    def reports(self, confirm=False):
        return msgpack.decode(
            self.link.ask(msgpack.encode(AskDoors(confirm))), type=list[DoorReport]
        )


def many(folder, broker, held, people=PEOPLE):
    names = [f"door-{number}" for number in range(DOORS)]
    fill(folder / names[0], int(people), lambda number: (f"floor-{1 + number % (DOORS - 1)}",))
    manager, *others = doors = [BareDoor(folder / name, broker) for name in names]
    for door in doors:
        door.link.start(door)
        held.callback(door.link.stop)
    manager.call(CreateSite(names[0]))
    for number in range(1, DOORS):
        manager.call(SetGroup(f"floor-{number}", [(names[number], "always")]))
    started, used = time.monotonic(), time.process_time()
    for name, door in zip(names[1:], others, strict=True):
        door.call(JoinSite(manager.call(InviteDoor(name, False)).invitation))
    until(lambda: sum(report.in_step for report in manager.reports()) == DOORS, 10, patience=1800)
    seconds, used = time.monotonic() - started, time.process_time() - used
    print(f"{DOORS} doors were in step after {seconds:.0f} s, with {used:.0f} s of CPU")
    counts = [
        door.run_on_store(lambda context: context.store.counts(), "").result() for door in others
    ]
    print("People and eyes at the other doors:", sorted(set(counts)))
    seconds, used = [], time.process_time()
    for number in range(10):
        started = time.monotonic()
        manager.call(Disable(f"Person {number}"))
        assert all(report.confirmed for report in manager.reports(confirm=True))
        seconds.append(time.monotonic() - started)
    show(f"A ban, until all {DOORS} have confirmed it", seconds)
    print(f"  {100 * (time.process_time() - used):.0f} ms of CPU each, at all doors together")


def main(part, *arguments):
    unit = (ROOT / "systemd/irisd.service").read_text()
    os.environ.update(re.findall(r"^Environment=(\w+)=(.*)$", unit, re.MULTILINE))
    with tempfile.TemporaryDirectory() as name, ExitStack() as held:
        broker = Mosquitto(Path(name) / "broker")
        broker.start()
        held.callback(broker.stop)
        parts = {"latency": latency, "memory": memory, "join": join, "many": many}
        parts[part](Path(name), broker, held, *arguments)
        print("Load average:", *(f"{load:.1f}" for load in os.getloadavg()))


if __name__ == "__main__":
    main(*sys.argv[1:])
