"""Creating, joining and leaving a site."""

from datetime import date, timedelta

import pytest

from irisd.access.edits import Rights
from irisd.admin.enrollment import Enroll, LookUpCandidate
from irisd.admin.people import AddPerson, Disable, Enable, Remove, SetRights
from irisd.admin.privacy import ErasePerson
from irisd.admin.settings import SetGroup, SetHolidays, SetSchedule, SetZone
from irisd.admin.site import CreateSite, DropRefusal, EvictDoor, GetSitePlace, InviteDoor, JoinSite
from irisd.errors import BadInput, Refused
from irisd.recognition.enrollment import enroll
from irisd.synthetic.eyes import eye_image
from irisd.vision.capture import capture_iris
from irisd.vision.encoders.registry import DEFAULT_ENCODER

ALL_WEEK, NEVER_NOW = "Mon-Sun 00:00-24:00", "Hol 09:00-10:00"


def copy_people(source, target):
    """As earlier merges of bundles would have left them."""
    for person in source.store.people():
        target.store.save_person(person)
        for eye in source.store.enrollments(person.id):
            target.store.add_eye(source.store.whole_eye(eye.id))


def test_creating_keeps_present_rights_and_gives_newcomers_none(network):
    front = network.door("front")
    front.add("Ada", "front")  # a label that must not be taken for the new group
    front.add("Bob")
    front.call(Disable("Bob"))
    assert front.call(CreateSite("Front")).group == "front-2"
    front.add("Cy")
    assert front.admitted() == {"Ada"}
    assert network.join("back", front).eyes() == []


def test_joining_keeps_rights_at_that_door_and_adds_none_anywhere(network):
    front, back = network.door("front"), network.door("back")
    for name in ("Shared", "Banned at back", "Removed at back", "Out of hours at back"):
        front.add(name)
    front.call(SetSchedule("office", [ALL_WEEK]))
    front.call(SetRights("Out of hours at back", Rights(schedule="office")))
    copy_people(front, back)
    front.add("Only front")
    back.call(SetSchedule("office", [NEVER_NOW]))
    back.call(SetSchedule("open", [ALL_WEEK]))
    back.call(Disable("Banned at back"))
    back.call(Remove("Removed at back"))
    back.add("Only back", "staff", schedule="open")
    back.add("Nights", schedule="office")
    assert back.admitted() == {"Shared", "Only back"}
    network.create("front")
    front.call(SetGroup("staff", [("front", "always")]))
    network.join("back", front, door=back)
    network.wait(1)
    assert back.admitted() == {"Shared", "Only back"}
    assert front.admitted() == {"Shared", "Only front", "Out of hours at back"}
    assert "Only back" in front.eyes()
    assert back.in_step_with(front)


def test_one_member_enrolled_at_both_doors_becomes_one_person(network, doors):
    front, annex = doors[0], network.door("annex")
    front.call(SetRights("Ada", Rights(member_id="17")))
    annex.add("Ada Lovelace", member_id="17")
    network.join("annex", front, door=annex)
    network.wait(1)
    assert annex.admitted() == {"Ada"}
    front.call(Disable("17"))
    network.deliver()
    assert annex.admitted() == set()


def test_a_join_that_is_cut_short_carries_on(network, doors):
    front, annex = doors[0], network.door("annex")
    annex.add("Cy")
    annex.call(JoinSite(front.call(InviteDoor("annex", False)).invitation))
    for _ in range(40):
        network.deliver(most=4)
        network.queue.clear()
        annex.start()
        if annex.call(GetSitePlace()).stage == "catching-up":
            break
        network.deliver(most=6)
    network.wait(10)
    assert annex.admitted() == {"Cy"}
    assert annex.in_step_with(front)


@pytest.mark.parametrize("order", [SetZone("Asia/Tokyo"), SetHolidays({date(2099, 1, 1)}, True)])
def test_a_door_whose_hours_would_move_may_not_join(network, doors, order):
    annex = network.door("annex")
    annex.call(SetSchedule("office", [ALL_WEEK]))
    annex.add("Cy", schedule="office")
    annex.call(order)
    with pytest.raises(Refused, match="hours"):
        network.join("annex", doors[0], door=annex)


@pytest.mark.parametrize("cause", ["used", "cancelled", "expired"])
def test_a_spent_invitation_leaves_the_door_as_it_was(network, doors, cause):
    front = doors[0]
    invitation = front.call(InviteDoor("annex", True)).invitation
    if cause == "used":
        network.door("annex").call(JoinSite(invitation))
        network.deliver()
    elif cause == "cancelled":
        front.call(EvictDoor("annex"))
    else:
        front.clock_error = timedelta(days=8)
    other = network.door("other")
    other.add("Cy")
    other.call(JoinSite(invitation))
    network.deliver()
    assert cause in other.call(GetSitePlace()).refusal
    other.call(DropRefusal())
    assert other.call(GetSitePlace()) is None
    other.add("Di")
    assert other.admitted() == {"Cy", "Di"}


def test_an_invitation_survives_a_mail_but_not_damage(network, doors):
    invitation = doors[0].call(InviteDoor("annex", False)).invitation
    annex = network.door("annex")
    for damaged in ("", "hello", invitation[:-9], invitation[:60] + invitation[64:]):
        with pytest.raises(BadInput, match="invitation"):
            annex.call(JoinSite(damaged))
    annex.call(JoinSite(f"Here it is:\r\n{invitation[:70]}\r\n{invitation[70:]}\r\nRegards"))
    network.deliver()
    assert annex.call(GetSitePlace()).stage == "member"


def test_mistaken_orders_are_refused(network, doors):
    front, back, _ = doors
    for door, order, message in [
        (front, CreateSite("again"), "already in a site"),
        (front, InviteDoor("front", False), "is this door"),
        (front, InviteDoor("a/#", False), "letters"),
        (front, EvictDoor("front"), "cannot evict itself"),
        (front, EvictDoor("bakc"), "back, front, vault"),
        (back, InviteDoor("annex", False), "manager"),
        (back, EvictDoor("vault"), "manager"),
        (back, JoinSite(front.call(InviteDoor("annex", False)).invitation), "already in a site"),
        (network.door("lone"), InviteDoor("annex", False), "no site"),
    ]:
        with pytest.raises((BadInput, Refused), match=message):
            door.call(order)


def test_a_blank_card_replaces_a_dead_door_and_the_old_one_is_out(network, doors):
    front, old, _ = doors
    old.stop()
    new = network.join("back", front, door=network.door("new card"))
    assert new.admitted() == {"Ada", "Bob"}
    assert front.call(GetSitePlace()).others == ["back", "vault"]
    old.start()
    network.deliver()
    assert (old.store.people(), old.eyes()) == ([], [])
    assert "evicted" in old.protocol.problem


def test_an_evicted_door_may_be_invited_again_and_brings_nothing(network, doors):
    front, back, _ = doors
    back.disconnect()
    back.call(Remove("Bob"))
    front.call(EvictDoor("back"))
    back.connect()
    network.deliver()
    with pytest.raises(Refused):
        back.call(AddPerson("Eve"))
    network.join("back", front, door=back)
    assert back.admitted() >= {"Ada"}
    assert front.eyes() == ["Ada", "Bob"]


def test_a_door_that_was_off_finds_the_manager_that_replaced_its_own(network, doors):
    front, back, vault = doors
    back.stop()
    office = network.join("office", front, manager=True)
    front.stop()
    office.call(EvictDoor("front"))
    office.call(Disable("Ada"))
    vault.stop()
    back.start()
    network.wait(6)
    assert back.admitted() == {"Bob"}
    assert back.call(GetSitePlace()).others == ["office", "vault"]


def test_a_door_whose_inviter_dies_in_the_hand_over_loses_nobody(network, doors):
    front, annex = doors[0], network.door("annex")
    office = network.join("office", front, manager=True)
    annex.call(SetSchedule("open", [ALL_WEEK]))
    annex.add("Cy", schedule="open")
    annex.call(JoinSite(front.call(InviteDoor("annex", False)).invitation))
    while annex.protocol.identity.stage != "handing-over":
        network.deliver(most=1)
    front.stop()
    network.wait(40, step=10)
    assert "until front answers" in annex.protocol.problem
    office.call(EvictDoor("annex"))
    network.deliver()
    network.join("annex", office, door=annex)
    assert annex.admitted() == {"Cy"}


def enroll_eye(door, name, identity, first_seed):
    captures = [capture_iris(eye_image(identity, first_seed + n), None) for n in range(3)]
    template, textures = enroll(captures, DEFAULT_ENCODER)
    candidate = door.call(LookUpCandidate(name))
    assert door.call(Enroll(candidate, "left", template, textures, 3, door.store.last_serial()))


def test_one_eye_enrolled_at_both_doors_becomes_one_person_whom_one_ban_stops(network):
    front, back = network.door("front"), network.door("back")
    enroll_eye(front, "Ada", 1, 0)
    enroll_eye(back, "A. Lovelace", 1, 5)
    enroll_eye(back, "Grace", 2, 0)
    network.join("back", network.create("front"), door=back)
    network.wait(1)
    assert (front.admitted(), back.admitted()) == ({"Ada"}, {"Ada", "Grace"})
    front.call(Disable("Ada"))
    network.deliver()
    assert back.admitted() == {"Grace"}
    front.call(ErasePerson("Ada"))
    network.deliver()
    assert front.eyes() == back.eyes() == ["Grace"]
    assert not any(b"Lovelace" in door.store.database.path.read_bytes() for door in (front, back))


def test_one_eye_enrolled_at_two_parted_managers_opens_nothing_until_sorted_out(network, doors):
    front = doors[0]
    office = network.join("office", front, manager=True)
    office.disconnect()
    for door, name, identity in ((front, "Cy", 1), (office, "Cyril", 1), (office, "Di", 2)):
        enroll_eye(door, name, identity, len(name))
        door.call(SetRights(name, Rights(groups=("staff",))))
    network.wait(6)
    office.connect()
    network.wait(6)
    assert doors[1].admitted() == {"Ada", "Bob", "Di"}
    front.call(Remove("Cyril"))
    front.call(Enable("Cy"))
    network.wait(6)
    assert doors[1].admitted() == {"Ada", "Bob", "Cy", "Di"}


@pytest.mark.parametrize("name", ["-back", "_back", "back door", "b" * 65, ""])
def test_a_group_cannot_name_a_door_that_could_never_join(network, name):
    front = network.create("front")
    for operation in (InviteDoor(name, False), SetGroup("staff", [(name, "always")])):
        with pytest.raises(BadInput, match="a door's name"):
            front.call(operation)
