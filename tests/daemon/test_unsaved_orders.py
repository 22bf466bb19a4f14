"""Rights can be taken away while the card takes no writes, and the order lasts."""

import sqlite3
from datetime import UTC, date, datetime

import pytest
from msgspec import structs

from irisd.access.edits import Rights
from irisd.access.people import Hold
from irisd.admin.backup import backup_batches, read_head
from irisd.admin.bans import Ban, HeldBans
from irisd.admin.base import Context
from irisd.admin.enrollment import MoveEyes, Unenroll
from irisd.admin.people import AddPerson, Disable, Enable, ListPeople, Remove, SetRights
from irisd.admin.privacy import ErasePerson
from irisd.admin.reports import ReadHolders
from irisd.admin.restore import PlanRestore
from irisd.admin.standing import GetStanding
from irisd.admin.transfer import ReadHead, ReadPeople, Stage, staging
from irisd.cli.connection import Connection
from irisd.cli.options import Options
from irisd.daemon import protocol
from irisd.daemon.storage.admin_process import AdminProcess
from irisd.daemon.storage.thread import RETRY_SECONDS
from irisd.errors import Fault
from irisd.store.reader import StoreReader
from irisd.store.store import Store
from tests.daemon.commands import call

BANS = [
    Disable("Ada", "left"),
    Remove("Ada"),
    ErasePerson("Ada"),
    Unenroll("Ada"),
    SetRights("Ada", Rights(valid_until=date(2030, 1, 1))),
]
each_ban = pytest.mark.parametrize("ban", BANS, ids=lambda ban: type(ban).__name__)


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    (folder := tmp_path / "run").mkdir()
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(folder))
    return folder


@pytest.fixture
def service(door, disk, runtime, monkeypatch):
    """As `failing`, but with the system's own store, whose runtime folder commands know."""
    monkeypatch.setattr(protocol, "RUNTIME_DIR", runtime)
    monkeypatch.setattr(protocol, "DEFAULT_STATE_DIR", door.state_dir)
    door.start().settle()
    disk.error_code = sqlite3.SQLITE_READONLY
    monkeypatch.delenv("RUNTIME_DIRECTORY")
    return door


@pytest.fixture
def failing(door, disk, runtime):
    """A running door whose card has turned read-only."""
    door.start().settle()
    disk.error_code = sqlite3.SQLITE_READONLY
    return door


def hold(door, ban):
    with pytest.raises(Fault, match="holds at this door, but is not saved") as raised:
        door.operate(ban)
    return str(raised.value)


def mend(door, disk):
    disk.error_code = None
    for _ in range(2):  # one round saves, and the next finds all well
        door.settle()
        door.advance(RETRY_SECONDS + 0.5)
    door.settle()


def restart(door):
    door.stop()
    return door.start()


@each_ban
@pytest.mark.parametrize("fails_at", ["BEGIN", ("INSERT", "DELETE"), "COMMIT"])
def test_a_ban_holds_at_once_and_is_saved_when_the_card_recovers(
    failing, disk, runtime, ban, fails_at
):
    disk.fails_at = fails_at
    assert "a reboot or a power cut would lose it" in hold(failing, ban)
    assert (failing.visit("ada"), failing.visit("grace")) == (False, True)
    assert "bans on 1 person hold" in failing.status.faults["disk"]

    mend(failing, disk)
    assert (failing.status.faults, list(runtime.iterdir())) == ({}, [])
    assert not restart(failing).visit("ada")


@each_ban
def test_a_ban_outlasts_a_restart_and_is_saved_by_the_next_daemon(failing, disk, runtime, ban):
    hold(failing, ban)
    assert not restart(failing).visit("ada")
    failing.stop()
    disk.error_code = None
    assert not failing.start().visit("ada")
    mend(failing, disk)
    assert not list(runtime.iterdir())
    assert not restart(failing).visit("ada")


def test_the_log_has_the_order_under_its_own_time_and_account(failing, disk):
    ordered = failing.daemon.clock.date()
    hold(failing, Disable("Ada", "left"))
    mend(failing, disk)
    (event,) = [event for event in failing.logged() if event.event == "disabled"]
    assert (event.time, event.detail) == (ordered, "left; saved late")
    assert event.actor == failing.operate(ListPeople())[0].hold.by


def test_an_erasure_reaches_the_visits_that_waited_with_it(failing, disk):
    assert failing.visit("ada")
    assert "Nothing is deleted yet" in hold(failing, ErasePerson("Ada"))
    failing.until(lambda: failing.worker.eyes == {"id-grace-left"})
    mend(failing, disk)
    assert {"granted", "erased"} <= {event.event for event in failing.logged()}
    assert b"Ada" not in (failing.state_dir / "irisd.db").read_bytes()


def test_nothing_is_given_while_the_card_takes_no_writes(failing, disk):
    hold(failing, Disable("Ada"))
    for order in (Enable("Ada"), SetRights("Grace", Rights(card_and_pin=True))):
        with pytest.raises(Fault, match="no rights can be given until"):
            failing.operate(order)
    mend(failing, disk)
    assert not failing.visit("ada")
    assert not failing.operate(ListPeople())[1].card_and_pin


def test_a_later_enable_is_not_undone_by_the_ban_that_waited(failing, disk):
    hold(failing, Disable("Ada"))
    disk.error_code = None
    failing.operate(Enable("Ada"))
    mend(failing, disk)
    assert failing.visit("ada")


def test_lists_and_backups_show_what_holds(failing, disk):
    hold(failing, Disable("Ada"))
    hold(failing, Remove("Grace"))
    with pytest.raises(Fault, match="lockdown holds"):
        failing.ask(lambda client: client.set_lockdown(True))
    assert [(each.name, each.enabled) for each in failing.operate(ListPeople())] == [("Ada", False)]
    assert failing.operate(GetStanding("Grace")).refusal == "removed"
    head, batch = failing.operate(ReadHead()), failing.operate(ReadPeople())
    assert (head.lockdown, [stone.id for stone in head.removed]) == (True, ["id-grace"])
    assert [(person.name, person.active) for person in batch.people] == [("Ada", False)]
    assert [whole.eye.person for whole in batch.eyes] == ["id-ada"]


def test_held_bans_reach_the_process_for_commands(door, disk, runtime):
    door.start().settle()
    disk.error_code = sqlite3.SQLITE_READONLY
    hold(door, Remove("Grace"))
    door.admin_process = AdminProcess
    assert [member.name for member in restart(door).operate(ListPeople())] == ["Ada"]


def test_the_command_says_what_holds_and_what_would_lose_it(door, disk):
    door.start().settle()
    disk.error_code = sqlite3.SQLITE_READONLY
    result = door.alongside(call, door.state_dir, "erase", "Ada", "--yes")
    assert result.exit_code == 3
    assert "holds at this door" in result.stderr
    assert "would not survive a restart" in result.stderr  # there is no runtime folder


def test_a_lockdown_outlasts_a_restart_and_can_be_ended_with_no_write(failing, disk):
    with pytest.raises(Fault, match="lockdown holds, but is not saved"):
        failing.ask(lambda client: client.set_lockdown(True))
    assert not restart(failing).visit()
    failing.ask(lambda client: client.set_lockdown(False))
    assert failing.visit()
    mend(failing, disk)
    assert restart(failing).visit()


def test_a_saved_lockdown_does_not_end_while_that_cannot_be_saved(door, disk):
    door.start().ask(lambda client: client.set_lockdown(True))
    disk.error_code = sqlite3.SQLITE_READONLY
    for on in (True, False):
        with pytest.raises(Fault, match="read-only"):
            door.ask(lambda client, on=on: client.set_lockdown(on))
    assert not door.visit()


def test_unsaved_orders_that_cannot_be_read_shut_the_door(door, runtime):
    (runtime / "unsaved-orders").write_bytes(b"\xc1")
    assert not door.start().visit()
    door.settle()
    with StoreReader(door.state_dir) as store:
        assert store.lockdown()


def until(year):
    return SetRights("Ada", Rights(valid_until=date(year, 1, 1)))


def test_a_second_order_cannot_give_back_what_a_held_one_took(failing):
    hold(failing, until(2030))
    failing.advance(1)
    with pytest.raises(Fault, match="no rights can be given until"):
        failing.operate(until(2099))
    assert not failing.visit("ada")


def test_a_second_ban_holds_although_the_clock_has_gone_back(failing, disk):
    failing.time.set_date(2040)
    hold(failing, until(2099))
    failing.time.set_date(2039)
    hold(failing, until(2030))
    assert failing.operate(ListPeople())[0].valid_until.year == 2030
    mend(failing, disk)
    assert failing.operate(ListPeople())[0].valid_until.year == 2030


def test_a_ban_that_is_given_again_is_still_said_to_hold(failing):
    for _ in range(2):
        hold(failing, Disable("Ada"))


def test_reports_show_what_holds(failing):
    for ban in (Unenroll("Ada"), Disable("Ada"), Remove("Grace")):
        hold(failing, ban)
    assert failing.operate(ListPeople())[0].eyes == []
    standing = failing.operate(GetStanding("Ada"))
    assert (standing.member.eyes, standing.matching) == ([], [])
    (holder,) = failing.operate(ReadHolders()).people
    assert (holder.name, holder.eyes, holder.barred) == ("Ada", 0, "disabled")
    assert failing.operate(ReadHolders("Grace")).people == []


def test_a_banned_eye_cannot_be_moved_to_another_name_while_the_daemon_is_stopped(service, disk):
    disk.error_code = None
    service.operate(AddPerson("Bob"))
    disk.error_code = sqlite3.SQLITE_READONLY
    hold(service, Disable("Ada"))
    service.stop()
    disk.error_code = None
    with pytest.raises(Fault, match="no rights can be given until"):
        Connection(Options(None, service.state_dir, json=False)).call(MoveEyes("Ada", "Bob"))


def test_a_backup_has_the_orders_that_a_stopped_daemon_left(service):
    hold(service, Remove("Ada"))
    with pytest.raises(Fault, match="lockdown holds"):
        service.ask(lambda client: client.set_lockdown(True))
    service.stop()
    door = Connection(Options(None, service.state_dir, json=False))
    assert [person.name for person in door.call(ReadPeople()).people] == ["Grace"]
    assert door.call(ReadHead()).lockdown


def test_a_lockdown_that_would_come_back_is_not_said_to_have_ended(service, disk):
    with pytest.raises(Fault, match="lockdown holds"):
        service.ask(lambda client: client.set_lockdown(True))
    service.stop()
    disk.error_code = None
    result = call(service.state_dir, "lockdown", "--end")
    assert (result.exit_code, "start the door" in result.stderr) == (3, True)


def test_an_order_saved_while_the_daemon_is_stopped_takes_the_held_one_with_it(service, disk):
    hold(service, Unenroll("Ada"))
    service.stop()
    disk.error_code = None
    assert call(service.state_dir, "disable", "Ada").exit_code == 0
    with StoreReader(service.state_dir) as store:
        assert store.enrollments("id-ada") == []


def test_a_daemon_started_by_hand_obeys_what_the_service_left(service, disk, runtime):
    hold(service, Disable("Ada"))
    assert not restart(service).visit("ada")
    mend(service, disk)
    assert not (runtime / "unsaved-orders").exists()


def test_a_restore_keeps_a_newcomer_whose_ban_has_yet_to_be_saved(door):
    caller = Connection(Options(None, door.state_dir, json=False))
    backup = list(backup_batches(caller, read_head(caller)))
    bob = caller.call(AddPerson("Bob"))
    with Store(door.state_dir) as store:
        banned = structs.replace(store.person(bob.id), hold=Hold())
        ban = Ban(banned, None, "root", datetime.now(UTC), True, None, "read-only")
        context = Context(store, "root", ban.time, True, held_bans=HeldBans().adding([ban]))
        with staging(context) as token:
            for batch in backup:
                context.call(Stage(token, batch))
            assert context.call(PlanRestore(token)).lost == []
