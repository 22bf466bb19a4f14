import os
import sqlite3
from contextlib import closing
from datetime import date
from itertools import product

import pytest

from irisd.access.people import Hold, Person
from irisd.access.pins import hash_pin
from irisd.access.schedules import Calendar, Hours
from irisd.errors import Fault
from irisd.store import files
from irisd.store.reader import StoreReader
from irisd.store.staging import begin_staging
from irisd.store.store import Store
from tests.store.samples import add_member, event, files_in, whole_eye


@pytest.fixture
def folder(tmp_path):
    with Store(tmp_path) as store:
        add_member(store, "Ada")
        add_member(store, "Bob")
    return tmp_path


def sql(folder, statement):
    with closing(sqlite3.connect(folder / files.DATABASE)) as connection, connection:
        return connection.execute(statement).fetchall()


def templates(folder):
    with StoreReader(folder) as reader:
        return {eye.person: eye.template for eye in reader.eyes()}


def test_reading_a_new_folder_leaves_it_empty(tmp_path):
    with Store(tmp_path) as store:
        assert (store.people(), store.last_seq(), store.lockdown()) == ([], 0, False)
    assert not list(tmp_path.iterdir())


def test_a_learnt_mask_survives_a_restart_but_not_a_rebuild(folder):
    with Store(folder) as store:
        store.save_mask("id-ada-left", b"learnt")
    with Store(folder) as store:
        assert [eye.mask for eye in store.eyes(["id-ada"])] == [b"learnt"]
        store.save_template("id-ada-left", b"rebuilt")
        assert [(eye.template, eye.mask) for eye in store.eyes(["id-ada"])] == [(b"rebuilt", None)]


def test_a_mask_that_arrives_after_a_removal_is_dropped(folder):
    with Store(folder) as store:
        store.remove_person("id-ada")
        store.save_mask("id-ada-left", b"late")
    assert sql(folder, "SELECT * FROM masks") == []


def test_no_biometric_is_on_the_disk_in_the_clear(folder):
    content = b"".join(files_in(folder).values())
    assert b"template of" not in content
    assert b"textures" * 3 not in content


def test_no_other_account_can_look_in(tmp_path):
    tmp_path.chmod(0o755)
    previous = os.umask(0)
    try:
        with Store(tmp_path) as store, store.transaction():
            add_member(store, "Ada")
            begin_staging(store.database)
            modes = {path.stat().st_mode & 0o077 for path in [tmp_path, *tmp_path.iterdir()]}
            assert files.journal_of(store.database.path).exists()
    finally:
        os.umask(previous)
    assert modes == {0}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_files_that_root_makes_belong_to_the_folders_owner(tmp_path):
    os.chown(tmp_path, 1234, 5678)
    with Store(tmp_path) as store, store.transaction():
        add_member(store, "Ada")
        begin_staging(store.database)
        owners = {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.iterdir()}
    assert owners == {(1234, 5678)}


def test_there_is_only_one_writer(folder):
    with Store(folder), pytest.raises(files.Busy):
        Store(folder, wait_s=0)
    Store(folder, wait_s=0).close()


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE templates SET sealed = (SELECT sealed FROM templates WHERE serial = 2) "
        "WHERE serial = 1",
        "UPDATE templates SET sealed = (SELECT sealed FROM textures WHERE serial = 1) "
        "WHERE serial = 1",
        "UPDATE templates SET sealed = x'00' WHERE serial = 1",
        "DELETE FROM templates WHERE serial = 1",
    ],
)
def test_a_moved_or_damaged_template_fails_alone(folder, tampering):
    sql(folder, tampering)
    assert templates(folder) == {"id-ada": None, "id-bob": whole_eye("id-bob").template}


def test_an_eye_given_to_another_person_is_damage(folder):
    sql(folder, "UPDATE eyes SET person = 'id-bob' WHERE serial = 1")
    with pytest.raises(Fault, match="fails its checksum"):
        templates(folder)


def test_removal_overwrites_the_biometrics_and_leaves_only_the_id(folder):
    with Store(folder) as store:
        store.save_mask("id-ada-left", b"first" * 900)
    sealed = [
        blob
        for table in ("templates", "masks", "textures")
        for (blob,) in sql(folder, f"SELECT sealed FROM {table} WHERE serial = 1")
    ]
    pieces = [blob[at : at + 16] for blob in sealed for at in range(0, len(blob) - 16, 500)]
    assert any(piece in files_in(folder)[files.DATABASE] for piece in pieces)
    with Store(folder) as store:
        store.save_mask("id-ada-left", b"second" * 900)
        store.remove_person("id-ada")
        assert store.tombstones() == {"id-ada"}
    left = files_in(folder)
    assert set(left) == {files.DATABASE, files.KEY, files.RESERVE}
    assert not any(piece in left[files.DATABASE] for piece in [*pieces, b"Ada"])


def test_a_failed_transaction_leaves_no_trace(folder):
    before = files_in(folder)
    with Store(folder) as store, pytest.raises(KeyboardInterrupt), store.transaction():
        add_member(store, "Cy")
        raise KeyboardInterrupt
    assert files_in(folder) == before


def test_on_a_full_disk_an_enrolment_fails_whole_and_reading_goes_on(folder):
    with Store(folder) as store:
        store.database.rows("PRAGMA max_page_count = 1")  # as many as it has now
        with pytest.raises(Fault, match="is full"):
            add_member(store, "Cy")
        assert [person.name for person in store.people()] == ["Ada", "Bob"]
        add_member(store, "Cy")


def newer(folder):
    sql(folder, "PRAGMA user_version = 3")


def overwritten(folder):
    with (folder / files.DATABASE).open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 20000)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (newer, "newer irisd"),
        (overwritten, "damaged"),
        (lambda folder: (folder / files.DATABASE).write_bytes(b""), "damaged"),
        (lambda folder: (folder / files.DATABASE).write_bytes(b"junk" * 999), "damaged"),
        (lambda folder: (folder / files.DATABASE).unlink(), "is missing"),
        (lambda folder: (folder / files.KEY).unlink(), "key .* is missing"),
        (lambda folder: (folder / files.KEY).write_bytes(bytes(32)), "not the key"),
    ],
)
def test_a_store_that_cannot_be_read_is_refused_untouched(folder, damage, cause):
    sound = files_in(folder)
    damage(folder)
    before = files_in(folder)
    with Store(folder) as store:
        for attempt in (store.check, lambda: add_member(store, "Cy")):
            with pytest.raises(Fault, match=cause):
                attempt()
        assert files_in(folder) == before
        for name, content in sound.items():
            (folder / name).write_bytes(content)
        store.check()
        assert len(store.people()) == 2


@pytest.mark.parametrize(
    ("sound", "flipped"),
    [
        (b'"enabled"', b'"enabmed"'),
        (b"2021-06-30", b"2031-06-30"),
        (b'"end":600', b'"end":700'),
        (b"lockdown", b"lockdowo"),
    ],
)
def test_one_flipped_bit_gives_nobody_more_rights(folder, sound, flipped):
    with Store(folder) as store:
        store.save_person(Person("id-ada", "Ada", enabled=False, valid_until=date(2021, 6, 30)))
        store.set_calendar(Calendar(schedules={"mornings": (Hours((0,), 0, 600),)}))
        store.set_lockdown(True)
    path = folder / files.DATABASE
    path.write_bytes(path.read_bytes().replace(sound, flipped))
    with StoreReader(folder) as store, pytest.raises(Fault, match="fails its checksum"):
        store.people(), store.calendar(), store.lockdown()


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_while_the_store_is_being_made_is_harmless(tmp_path, monkeypatch, renames):
    rename, done = files.rename_durably, []

    def dying(source, target):
        if len(done) == renames:
            raise SystemExit
        done.append(rename(source, target))

    with monkeypatch.context() as patch, Store(tmp_path) as store, pytest.raises(SystemExit):
        patch.setattr(files, "rename_durably", dying)
        store.append([event()])
    with Store(tmp_path) as store:
        store.save_person(Person("1", "Ada"))
        store.check()
    assert set(files_in(tmp_path)) == {files.DATABASE, files.KEY, files.RESERVE}


def test_every_commit_is_synced(folder):
    with Store(folder) as store:
        assert store.database.value("PRAGMA synchronous") == 3
        assert store.database.value("PRAGMA journal_mode") == "delete"


def test_the_disabled_and_unenrolled_are_found_whether_or_not_they_are_sealed(tmp_path):
    states = [{}, {"enabled": False}, {"hold": Hold()}, {"hold": Hold("left", "pat")}]
    pins, expected = [None, hash_pin("1234")], []
    with Store(tmp_path) as store, store.transaction():
        for number, (state, pin, has_eye) in enumerate(product(states, pins, [True, False])):
            person = Person(f"id-{number}", f"Member {number:02}", pin=pin, **state)
            store.save_person(person)
            if has_eye:
                store.add_eye(whole_eye(person.id))
            expected += [person] if state or not has_eye else []
        assert store.people_disabled_or_unenrolled() == expected
