"""Each fault leaves the door locked, shows its cause, and clears by itself where it can."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from irisd.access.edits import Rights
from irisd.admin.enrollment import Candidate, Enroll
from irisd.admin.people import ListPeople, Remove, SetRights
from irisd.admin.privacy import ErasePerson
from irisd.admin.restore import PlanRestore, Restore
from irisd.admin.transfer import BeginStaging, ReadPeople, Stage
from irisd.daemon import messages, systemd
from irisd.daemon.relay.faults import FLAP_SECONDS
from irisd.daemon.relay.supervisor import SILENCE_SECONDS, STARTING_SILENCE_SECONDS
from irisd.daemon.storage import thread
from irisd.daemon.storage.gallery_sync import REBUILDS_AT_ONCE
from irisd.daemon.storage.thread import HOUSEKEEPING_SECONDS, RETRY_SECONDS
from irisd.errors import Fault
from irisd.store.reader import StoreReader
from irisd.store.store import Store
from tests.store.samples import add_member

BOTH = {"id-ada-left", "id-grace-left"}
ENROL_ALAN = Enroll(Candidate("Alan", None, [], False), "left", b"template", b"textures", 3, 99)


def sql(door, statement):
    with closing(sqlite3.connect(door.state_dir / "irisd.db", isolation_level=None)) as database:
        database.execute(statement)


def retry(door):
    door.settle()
    door.advance(RETRY_SECONDS + 0.5)
    door.settle()


def shows_red(door):
    for _ in range(30):
        door.advance(0.1)
        if "red" in door.leds():
            return True
    return False


def test_a_crashed_worker_is_replaced_and_given_the_gallery(door):
    door.start().worker.crash()
    assert "stopped unexpectedly" in door.status.faults["worker"]
    assert not door.status.ready
    door.advance(1)
    door.expect("recovered", reason="worker")
    assert (len(door.workers), door.worker.eyes) == (2, BOTH)
    assert door.visit()


def test_a_hung_camera_is_noticed_within_seconds_and_recovered_from(door, notices):
    door.start().worker.hung = True
    door.advance(SILENCE_SECONDS)
    assert "hung" in door.status.faults["worker"]
    assert any(n.startswith("STATUS=out of order; worker: the camera") for n in notices)
    door.advance(1)
    door.expect("ready")
    assert door.status.faults == {}


def test_a_worker_that_keeps_dying_is_retried_for_ever_and_logged_once(door):
    door.start()
    for number in range(2, 12):
        door.worker.crash()
        door.daemon.turn(0)
        door.time.now += 10
        while len(door.workers) < number:
            door.daemon.turn(0.002)
    assert [event.event for event in door.logged()].count("fault") == 1


def test_a_worker_that_never_starts_is_replaced(door):
    door.start(until=None)
    while not door.workers:
        door.daemon.turn(0.002)
    door.worker.hung = True
    door.advance(STARTING_SILENCE_SECONDS + 1, step=1)
    door.expect("ready")
    assert len(door.workers) == 2


def test_a_worker_that_exits_after_a_replay_has_not_failed(door, tmp_path):
    door.start(replay=tmp_path).worker.say(messages.ReplayEnded())
    door.worker.crash()  # before the loop has read its last word
    door.turn()
    door.daemon.run()
    assert [event.event for event in door.logged()] == ["ready"]


def test_a_worker_that_dies_in_mid_replay_is_a_fault_and_nothing_is_played_twice(door, tmp_path):
    door.start(replay=tmp_path).worker.crash()
    with pytest.raises(Fault, match="stopped unexpectedly"):
        door.daemon.run()
    assert len(door.workers) == 1


def test_a_worker_that_talks_nonsense_is_replaced(door):
    door.start().worker.say({"type": "Unlock"})
    assert "worker" in door.status.faults
    assert not door.unlocked


@pytest.mark.parametrize("part", ["camera", "lighting"])
def test_trouble_at_the_camera_is_a_fault_and_not_a_stranger(door, part):
    door.start().tell(messages.Trouble(part, "the picture is black"))
    assert (door.status.ready, door.status.faults) == (False, {part: "the picture is black"})
    assert shows_red(door)
    door.tell(messages.Trouble(part, None))
    assert door.status.ready
    assert [event.event for event in door.logged()] == ["ready", "fault", "recovered"]


def test_started_by_hand_the_daemon_exits_with_the_cause(door, monkeypatch):
    monkeypatch.setattr(systemd, "under_systemd", lambda: False)
    (door.state_dir / "irisd.key").unlink()
    with pytest.raises(Fault, match="key"):
        door.start(until=None).daemon.run()


@pytest.mark.parametrize(
    ("code", "cause"), [(sqlite3.SQLITE_FULL, "is full"), (sqlite3.SQLITE_READONLY, "read-only")]
)
def test_members_enter_while_the_disk_takes_no_writes_and_no_event_is_lost(door, disk, code, cause):
    door.start()
    disk.error_code = code
    assert door.visit()
    door.expect("granted", seq=None)
    door.advance(3)
    door.expect("fault", reason="disk")
    assert (door.unlocked, door.status.ready) == (False, True)
    assert cause in door.status.faults["disk"]
    assert shows_red(door)
    with pytest.raises(Fault, match=cause):
        door.operate(ENROL_ALAN)

    disk.error_code = None
    retry(door)
    door.expect("recovered", reason="disk")
    logged = [event.event for event in door.logged()]
    assert sorted(logged) == ["fault", "granted", "locked", "ready", "recovered", "unlocked"]
    assert [member.name for member in door.operate(ListPeople())] == ["Ada", "Grace"]


def test_a_disk_that_stops_answering_is_shown_while_members_still_enter(door, monkeypatch):
    monkeypatch.setattr(thread, "STALL_MINUTES", 0)
    answers = threading.Event()
    door.start().daemon.store_thread.executor.submit(answers.wait)
    try:
        door.advance(2 * RETRY_SECONDS + 1)
        assert "has not answered" in door.status.faults["disk"]
        assert door.visit()
    finally:
        answers.set()
    door.expect("recovered", reason="disk")
    assert "granted" in [event.event for event in door.logged()]


def test_the_daemon_starts_on_a_read_only_disk(door, disk):
    disk.error_code = sqlite3.SQLITE_READONLY
    assert door.start().visit()


def test_a_lockdown_holds_on_a_full_disk_and_is_saved_once_there_is_room(door, disk):
    door.start()
    disk.error_code = sqlite3.SQLITE_FULL
    with pytest.raises(Fault, match=r"the lockdown holds, but is not saved.*not survive a restart"):
        door.ask(lambda client: client.set_lockdown(True))
    assert not door.visit()
    disk.error_code = None
    retry(door)
    door.stop()
    assert not door.start().visit()


@pytest.mark.parametrize("name", ["irisd.db", "irisd.key"])
@pytest.mark.parametrize("content", [None, b"", b"garbage!" * 4], ids=["lost", "empty", "garbage"])
def test_a_store_that_cannot_be_read_shuts_the_door_and_is_left_as_it_is(door, name, content):
    path = door.state_dir / name
    sound = path.read_bytes()
    path.unlink() if content is None else path.write_bytes(content)
    door.start(until=None).expect("fault", reason="store")
    door.until(lambda: door.daemon.controller.worker_ready)
    assert "irisd restore" in door.status.faults["store"]
    assert not door.status.ready
    assert shows_red(door)
    assert not door.visit()
    retry(door)
    assert (path.read_bytes() if path.exists() else None) == content

    path.write_bytes(sound)
    retry(door)
    door.expect("ready")
    door.until(lambda: door.worker.eyes == BOTH)
    assert door.visit()


def test_a_store_that_is_damaged_while_the_door_runs_shuts_it(door):
    door.start()
    (door.state_dir / "irisd.db").write_bytes(b"garbage!" * 1000)
    door.visit(result="no-match")
    door.expect("fault", reason="store")
    assert not door.visit()


def test_damage_that_a_command_finds_shuts_the_door(door):
    door.start().settle()
    (door.state_dir / "irisd.db").write_bytes(b"garbage!" * 1000)
    with pytest.raises(Fault, match="damaged"):
        door.operate(Remove("Ada"))
    assert not door.visit("ada")


def test_a_lockdown_outlasts_the_loss_and_restore_of_the_store(door):
    door.start()
    backup = door.operate(ReadPeople())
    door.ask(lambda client: client.set_lockdown(True))
    (door.state_dir / "irisd.db").write_bytes(b"garbage!" * 1000)
    token = door.operate(BeginStaging())
    door.operate(Stage(token, backup))
    door.operate(Restore(token, door.operate(PlanRestore(token))))
    assert (door.status.people, door.status.lockdown) == (2, True)
    door.stop()
    assert not door.start().visit()


def test_an_administrator_can_open_a_door_whose_store_is_lost(door):
    (door.state_dir / "irisd.key").unlink()
    door.start(until="fault").ask(lambda client: client.unlock())
    assert door.unlocked


def test_one_damaged_template_locks_nobody_else_out(door):
    sql(door, "UPDATE templates SET sealed = zeroblob(99) WHERE serial = 2")
    door.start(until=None).expect("eye-damaged", name="Grace")
    door.until(lambda: door.status.ready and "templates" in door.status.faults)
    assert door.worker.eyes == {"id-ada-left"}
    assert door.visit()
    door.operate(Remove("Grace"))
    assert door.status.faults == {}


def test_an_enrolment_and_a_removal_apply_at_once(door):
    door.start().operate(ENROL_ALAN)
    door.operate(Remove("Ada"))
    assert not door.visit("ada")  # though the worker may not have heard yet
    assert len(door.worker.eyes) == 2
    assert "id-ada-left" not in door.worker.eyes


def test_what_a_mask_learnt_survives_a_restart(door):
    door.start().tell(messages.Learnt("id-ada-left", b"learnt"))
    door.stop()
    door.start()
    (put,) = [m for m in door.worker.heard if isinstance(m, messages.PutEyes)]
    assert {eye.id: eye.mask for eye in put.eyes} == {
        "id-ada-left": b"learnt",
        "id-grace-left": None,
    }


def test_a_mask_that_arrives_after_a_removal_is_not_kept(door):
    door.start().operate(Remove("Ada"))
    door.tell(messages.Learnt("id-ada-left", b"learnt"))
    door.settle()
    with StoreReader(door.state_dir) as store:
        assert [eye.id for eye in store.eyes()] == ["id-grace-left"]
    assert door.status.faults == {}


def test_an_erased_name_does_not_reach_the_log_from_memory(door):
    door.start().visit()
    door.operate(ErasePerson("Ada"))
    assert not any(event.name == "Ada" or event.person == "id-ada" for event in door.logged())


def test_an_idle_door_writes_nothing(door):
    door.start().settle()
    before = {path: path.stat().st_mtime_ns for path in door.state_dir.iterdir()}
    for _ in range(2):
        door.advance(HOUSEKEEPING_SECONDS, step=4)
        retry(door)
    assert {path: path.stat().st_mtime_ns for path in door.state_dir.iterdir()} == before


def test_the_log_stays_bounded_while_the_door_runs(door):
    door.start("[log]\nmax_events = 100")
    for _ in range(400):
        door.visit(result="poor-capture")
    assert 100 <= len(door.logged()) <= 200


def test_a_store_that_vanishes_is_not_replaced_by_an_empty_one(door):
    door.start()
    shutil.rmtree(door.state_dir)
    door.state_dir.mkdir()
    door.visit(result="no-match")
    retry(door)
    assert "store" in door.status.faults
    assert list(door.state_dir.iterdir()) == []


def test_a_fault_that_flaps_is_logged_as_one_until_it_has_settled(door):
    door.start()
    for _ in range(200):
        for cause in ("another client has this door's name", None):
            door.daemon.handle.set_fault("mqtt", cause)
            door.advance(0.25)
            assert door.status.faults.get("mqtt") == cause
    kinds = [event.event for event in door.logged()]
    assert kinds == ["ready", "fault", "recovered", "fault", "recovered", "fault"]
    door.advance(FLAP_SECONDS + 1, step=2)
    assert [event.event for event in door.logged()][len(kinds) :] == ["recovered"]


def test_a_worker_that_dies_as_soon_as_it_is_ready_does_not_fill_the_log(door):
    sql(door, "UPDATE templates SET sealed = zeroblob(99) WHERE serial = 2")
    door.start()
    for _ in range(15):
        door.worker.crash()
        door.turn()
        door.time.now += 10
        door.until(lambda: door.status.ready)
    assert len(door.logged()) <= 10


@pytest.mark.parametrize("when", ["reading textures", "sending templates"])
def test_a_rebuild_resumes_after_the_store_has_faulted_for_a_moment(door, when):
    database, eye = door.state_dir / "irisd.db", "id-ada-left"
    door.start().settle()
    sound = database.read_bytes()
    if when == "sending templates":
        door.tell(messages.Outdated([eye]))
        door.heard(messages.Rebuild)
    database.write_bytes(b"garbage!" * 1000)
    door.worker.eyes.remove(eye)
    if when == "sending templates":
        door.visit(result="no-match")
        door.expect("fault", reason="store")
        door.tell(messages.Rebuilt(eye, b"rebuilt"))
    else:
        door.tell(messages.Outdated([eye]))
        door.expect("fault", reason="store")
    door.settle()
    database.write_bytes(sound)
    retry(door)
    door.until(lambda: door.worker.eyes == BOTH)  # and the worker would ask to rebuild it again
    door.until(lambda: door.status.faults == {})


def test_the_lens_offset_and_the_exemptions_reach_the_next_worker(door):
    door.start().tell(messages.LensLearnt(-1.25))
    door.operate(SetRights("Ada", Rights(liveness_exempt=True)))
    assert door.heard(messages.Exempt).people == ["id-ada"]
    door.stop()
    assert door.start().heard(messages.Loaded).lens_offset == -1.25
    assert door.heard(messages.Exempt).people == ["id-ada"]
    assert door.visit(sign="exempt")
    door.operate(Remove("Ada"))
    assert door.heard(messages.Exempt).people == []


def test_a_card_follows_its_holder_at_once(door):
    door.start().operate(SetRights("Ada", Rights(card=7)))
    door.operate(SetRights("Ada", Rights(card=8)))
    door.operate(SetRights("Grace", Rights(card=7)))
    assert door.daemon.controller.door.access.cards == {7: ("id-grace",), 8: ("id-ada",)}


def test_an_erasure_reaches_events_that_the_disk_had_refused(door, disk):
    door.start().settle()
    disk.error_code = sqlite3.SQLITE_FULL
    door.visit()
    door.settle()

    def erase(context):
        disk.error_code = None
        return ErasePerson("Ada").run(context)

    door.until(door.daemon.handle.run_on_store(erase, "pat").done)
    retry(door)
    assert [event.name for event in door.logged() if event.event == "granted"] == [None]


def test_a_worker_that_is_slow_to_take_a_large_gallery_holds_up_no_ban(door):
    with Store(door.state_dir) as store, store.transaction():
        for number in range(150):
            add_member(store, f"Member {number}")
    door.start(until=None)
    while not door.workers:
        door.daemon.turn(0.002)
    door.worker.hung = True
    door.operate(Remove("Member 149"))
    assert door.status.people == 151
    door.worker.hung = False
    door.expect("ready")
    assert len(door.worker.eyes) == 151


def test_textures_for_a_rebuild_go_a_few_at_a_time_and_all_arrive(door):
    with Store(door.state_dir) as store, store.transaction():
        for number in range(20):
            add_member(store, f"Member {number}")
    door.start().tell(messages.Outdated(sorted(door.worker.eyes)))
    for _ in range(22):
        door.tell(messages.Rebuilt(door.heard(messages.Rebuild).eye, b"rebuilt"))
        assert sum(isinstance(m, messages.Rebuild) for m in door.worker.heard) <= REBUILDS_AT_ONCE
    door.settle()
    with StoreReader(door.state_dir) as store:
        assert {eye.template for eye in store.eyes()} == {b"rebuilt"}
