"""What reaches which door, and what a door that is no manager can do."""

import shutil
import sqlite3
from datetime import date
from types import SimpleNamespace

import pytest

from irisd.access.edits import Rights
from irisd.admin.enrollment import Unenroll
from irisd.admin.people import AddPerson, Disable, Enable, Remove, SetPin, SetRights
from irisd.admin.privacy import ErasePerson
from irisd.admin.settings import SetGroup, SetHolidays, SetLockdown, SetSchedule, SetZone
from irisd.admin.site import EvictDoor, GetSitePlace
from irisd.errors import Refused
from irisd.store.log import LogQuery
from tests.store.disk import Disk

BOTH = {"Ada", "Bob"}


def admitted(doors):
    return [door.admitted() for door in doors]


def in_step(doors):
    return all(door.in_step_with(doors[0]) for door in doors)


def test_a_door_holds_only_the_eyes_of_those_who_may_enter_there(network, doors):
    front, _, vault = doors
    assert admitted(doors) == [BOTH, BOTH, {"Ada"}]
    assert vault.eyes() == ["Ada"]
    front.call(SetGroup("staff", [("vault", "always")]))
    front.call(SetRights("Ada", Rights(groups=())))
    network.deliver()
    assert [door.eyes() for door in doors] == [["Ada", "Bob"], [], ["Bob"]]
    assert in_step(doors)


def test_hours_holidays_the_zone_cards_and_pins_travel(network, doors):
    front, back, _ = doors
    front.call(SetSchedule("office", ["Mon-Fri 09:00-17:00"]))
    front.call(SetHolidays(frozenset({date(2040, 12, 25)}), True))
    front.call(SetZone("Asia/Tokyo"))
    front.call(SetRights("Ada", Rights(card=77, schedule="office")))
    front.call(SetPin("Ada", "471183"))
    network.deliver()
    calendar = back.store.calendar()
    assert (calendar.zone, calendar.holidays) == ("Asia/Tokyo", {date(2040, 12, 25)})
    assert (list(calendar.schedules), calendar.door) == (["office"], "back")
    assert back.store.people() == front.store.people()
    assert back.store.people_with_card(77)[0].pin


def test_one_change_is_one_message_whose_size_ignores_the_roster(network, doors):
    front = doors[0]

    def cost():
        network.wait(6)
        network.recorded.clear()
        front.call(Disable("Ada"))
        network.deliver()
        return [len(packet.payload) for packet in network.recorded]

    [small] = cost()
    for number in range(60):
        front.call(AddPerson(f"Person {number}"))
    assert cost() == [small]


def test_an_erasure_takes_the_name_out_of_every_log(network, doors):
    doors[0].call(ErasePerson("Bob"))
    network.deliver()
    for door in doors:
        assert "Bob" not in {event.name for event in door.store.events(LogQuery())}
        assert b"Bob" not in door.store.database.path.read_bytes()
    assert in_step(doors)


def test_a_lost_change_is_mended_at_the_next_heartbeat(network, doors):
    doors[0].call(Disable("Ada"))
    network.queue.clear()
    network.loses = lambda _: network.seconds < 3
    network.wait(6)
    assert admitted(doors) == [{"Bob"}, {"Bob"}, set()]


@pytest.mark.parametrize("carrier", ["the broker", "another door"])
def test_a_ban_reaches_a_door_that_returns_while_the_manager_is_off(network, doors, carrier):
    front, back, vault = doors
    back.stop()
    front.call(Disable("Ada"))
    network.wait(1)
    front.stop()
    vault.stop() if carrier == "the broker" else network.retained.clear()
    back.start()
    network.deliver()
    assert back.admitted() == {"Bob"}


def test_the_broker_keeps_nothing_once_all_doors_agree(network, doors):
    doors[0].call(Disable("Ada"))
    network.wait(12)
    assert not any(network.retained.values())


def test_a_ban_typed_with_the_daemon_stopped_goes_out_when_it_starts(network, doors):
    front, back, _ = doors
    for door, name in ((front, "Ada"), (back, "Bob")):
        door.stop()
        door.call(Disable(name))
        door.start()
        network.wait(1)
    assert admitted(doors) == [set()] * 3


def test_of_two_managers_that_did_not_see_each_other_the_stricter_wins(network, doors):
    front = doors[0]
    office = network.join("office", front, manager=True)
    assert office.eyes() == ["Ada", "Bob"]
    office.disconnect()
    office.call(Disable("Ada"))
    office.add("Cy", "staff")
    front.call(Enable("Ada"))
    network.wait(2)
    office.connect()
    network.deliver()
    assert admitted(doors) == [{"Bob", "Cy"}, {"Bob", "Cy"}, set()]
    assert in_step([*doors, office])


def test_a_ban_at_any_door_holds_there_at_once_and_then_everywhere(network, doors):
    front, back, _ = doors
    front.stop()
    back.call(Disable("Ada", "lost her temper"))
    network.wait(20, step=5)
    back.start()
    assert back.admitted() == {"Bob"}
    front.start()
    network.wait(1)
    assert admitted(doors) == [{"Bob"}, {"Bob"}, set()]
    assert front.store.people_named("Ada")[0].hold.reason == "lost her temper"
    assert in_step(doors)
    front.call(Enable("Ada"))
    network.wait(40, step=5)
    assert admitted(doors) == [BOTH, BOTH, {"Ada"}]


def test_a_ban_repeated_at_a_door_outlasts_an_enable_that_did_not_see_it(network, doors):
    front, back, _ = doors
    office = network.join("office", front, manager=True)
    front.call(Disable("Ada"))
    network.deliver()
    office.disconnect()
    office.call(Enable("Ada"))
    back.call(Disable("Ada"))
    network.deliver()
    office.connect()
    network.wait(1)
    assert admitted(doors) == [{"Bob"}, {"Bob"}, set()]


def test_shorter_hours_set_at_any_door_last(network, doors):
    front, back, _ = doors
    front.call(SetSchedule("long", ["Mon-Fri 08:00-20:00"]))
    front.call(SetSchedule("short", ["Mon 09:00-10:00"]))
    front.call(SetRights("Ada", Rights(schedule="long")))
    network.deliver()
    back.call(SetRights("Ada", Rights(schedule="short")))
    network.deliver()
    assert [door.store.people_named("Ada")[0].schedules for door in doors] == [["short"]] * 3
    assert in_step(doors)


def test_a_removal_at_a_door_that_is_no_manager_is_a_ban_elsewhere(network, doors):
    front, back, _ = doors
    back.call(Remove("Ada"))
    network.wait(40, step=5)
    assert admitted(doors) == [{"Bob"}, {"Bob"}, set()]
    assert (front.eyes(), back.eyes()) == (["Ada", "Bob"], ["Bob"])
    assert not back.in_step_with(front)
    front.call(Remove("Ada"))
    network.deliver()
    assert in_step(doors)


def test_eyes_deleted_at_such_a_door_stay_deleted_there(network, doors):
    front, back, _ = doors
    back.call(Unenroll("Ada", None))
    network.wait(40, step=5)
    assert (front.eyes(), back.eyes()) == (["Ada", "Bob"], ["Bob"])


@pytest.mark.parametrize(
    "order",
    [
        Enable("Ada"),
        AddPerson("Eve"),
        SetRights("Bob", Rights(groups=("all",))),
        SetGroup("staff", [("vault", "always")]),
    ],
)
def test_such_a_door_refuses_to_give_rights(doors, order):
    with pytest.raises(Refused, match="manager"):
        doors[2].call(order)


def test_any_door_begins_a_site_lockdown_and_only_a_manager_ends_it(network, doors):
    front, back, vault = doors
    front.stop()
    back.lock_down_site(True)
    network.deliver()
    assert vault.store.lockdown() and back.store.lockdown()
    with pytest.raises(Refused, match="manager"):
        back.lock_down_site(False)
    front.start()
    late = network.join("late", front)
    network.wait(1)
    assert front.store.lockdown() and late.store.lockdown()
    front.lock_down_site(False)
    network.deliver()
    assert not any(door.store.lockdown() for door in (back, vault, late))


def test_ending_a_site_lockdown_ends_none_that_it_did_not_see(network, doors):
    front, back, vault = doors
    vault.call(SetLockdown(True))
    front.lock_down_site(True)
    network.deliver()
    back.disconnect()
    back.lock_down_site(True)
    front.lock_down_site(False)
    network.deliver()
    assert vault.store.lockdown()
    back.connect()
    network.wait(1)
    assert front.store.lockdown() and back.store.lockdown()


def test_a_manager_restored_on_a_blank_card_gets_back_what_came_after_its_backup(network, doors):
    front, back, vault = doors
    saved = front.backup()
    front.add("Cy", "staff")
    front.call(Remove("Bob"))
    front.call(Disable("Ada"))
    late = network.join("late", front)
    front = network.door("front")
    front.restore(saved)
    network.wait(12)
    assert (front.admitted(), front.eyes()) == ({"Cy"}, ["Ada", "Cy"])
    assert in_step([front, back, vault, late])


def test_a_door_restored_on_a_blank_card_is_still_no_manager(network, doors):
    saved = doors[1].backup()
    back = network.door("back")
    back.restore(saved)
    with pytest.raises(Refused, match="manager"):
        back.call(AddPerson("Eve"))


def test_a_damaged_eye_is_fetched_again(network, doors):
    back = doors[1]
    with back.store.transaction():
        back.store.database.rows("UPDATE templates SET sealed = x'00'")
    for person in back.store.people():
        back.protocol.eye_damaged(back.context(), person.id)
    network.wait(1)
    assert not any(back.store.is_damaged(eye.id) for eye in back.store.enrollments())


def test_a_full_disk_stops_newcomers_but_not_a_ban(network, doors, monkeypatch):
    front, back, _ = doors
    back.disconnect()
    front.add("Cy", "staff")
    front.call(Disable("Ada"))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        back.connect()
        network.wait(6)
        assert back.admitted() == {"Bob"}
    network.wait(40, step=5)
    assert back.admitted() == {"Bob", "Cy"}


@pytest.mark.parametrize("fails_at", ["BEGIN", ("INSERT", "DELETE"), "COMMIT"])
def test_a_read_only_door_goes_on_listening_and_catches_up_later(
    network, doors, monkeypatch, fails_at
):
    front, back, _ = doors
    disk = Disk(monkeypatch, back.store.state_dir)
    disk.error_code, disk.fails_at = sqlite3.SQLITE_READONLY, fails_at
    back.store.database.close()
    back.disconnect()
    network.join("annex", front)
    front.call(EvictDoor("vault"))
    front.add("Cy", "staff")
    front.call(Disable("Ada"))
    front.call(SetSchedule("days", ["mon-fri 09:00-17:00"]))
    back.start()
    back.connect()
    network.wait(12)
    assert [(ban.person.name, ban.where) for ban in back.held_bans] == [("Ada", "at front")]
    assert not back.in_step_with(front)

    disk.error_code = None
    network.wait(70, step=5)
    assert (back.admitted(), back.in_step_with(front)) == ({"Bob", "Cy"}, True)
    assert back.call(GetSitePlace()).others == ["annex", "front"]


def test_a_read_only_manager_holds_another_door_s_ban_but_not_its_removal(
    network, doors, monkeypatch
):
    front, back, _ = doors
    Disk(monkeypatch, front.store.state_dir).error_code = sqlite3.SQLITE_READONLY
    front.store.database.close()
    back.call(Remove("Ada"))
    network.wait(70, step=5)
    (ban,) = front.held_bans
    assert (ban.tombstone, ban.person.name, ban.person.active) == (None, "Ada", False)
