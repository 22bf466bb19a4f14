"""A command's gallery holds only sketches, and must judge as the door's whole one does."""

import pytest

from irisd.access.people import Person
from irisd.admin.base import Context
from irisd.admin.gallery import StoredGallery
from irisd.errors import Fault
from irisd.matching.gallery import Gallery
from irisd.recognition.enrollment import enroll
from irisd.store.records import Eye, WholeEye
from irisd.store.store import Store
from irisd.synthetic.eyes import eye_image
from irisd.vision.capture import capture_iris
from irisd.vision.template import make_template
from tests.store.samples import NOW


def probe(identity, seed):
    return make_template(capture_iris(eye_image(identity, seed)).normalised)


@pytest.fixture
def galleries(tmp_path):
    """A store, its whole gallery after a lesson, and a command's."""
    whole = Gallery()
    with Store(tmp_path) as store:
        for number in (1, 2):
            template, textures = enroll([capture_iris(eye_image(number, 0))])
            eye = Eye(f"eye-{number}", f"id-{number}", "left", 0, NOW, 1)
            store.save_person(Person(eye.person, f"Member {number}"))
            store.add_eye(WholeEye(eye, template, textures))
            whole.add(eye.id, eye.person, template)
        mask = whole.learn(whole.identify(probe(1, 1)))
        assert mask
        store.save_mask("eye-1", mask)
        known = StoredGallery(Gallery(), Context(store, "pat", NOW, True))
        known.catch_up()
        yield store, whole, known.gallery


def test_it_gives_the_same_distances_with_what_the_door_has_learnt(galleries):
    _, whole, sketched = galleries
    for identity in (1, 2, 3):
        ours, theirs = (each.nearest(probe(identity, 2)) for each in (sketched, whole))
        assert (ours.eye, ours.distance) == (theirs.eye, theirs.distance)


def test_an_eye_that_is_removed_meanwhile_matches_nobody(galleries):
    store, _, sketched = galleries
    store.remove_person("id-1")
    with pytest.raises(Fault, match="try again"):
        sketched.identify(probe(1, 2))
