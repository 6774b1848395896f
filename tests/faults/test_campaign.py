"""A seeded sample of the fault campaign. scripts/faults runs all of it."""
import re

import pytest

from faults.campaign import Campaign, reference_scenes


@pytest.mark.parametrize("scene", [pytest.param(scene, id=scene.name, marks=pytest.mark.full if i % 2 else ())
                                   for i, scene in enumerate(reference_scenes())])
def test_faults_end_well(scene):
    campaign = Campaign(sample=8)
    assert campaign.run(scene).total() and not campaign.flaws


@pytest.mark.full
@pytest.mark.parametrize("name", ["lat --count 5$", "connect", "bw .*--interval"])
def test_what_was_measured_is_saved_at_whichever_step_an_end_is_killed(name):
    campaign = Campaign(["kill"])
    scene = next(scene for scene in reference_scenes() if re.match(name, scene.name))
    assert campaign.run(scene).total() and not campaign.flaws


def test_every_thread_that_cannot_start_leaves_nothing_open():
    campaign = Campaign(["fail"], "pthread_create")
    scene = next(scene for scene in reference_scenes() if "--threads" in scene.name)
    assert campaign.run(scene).total() and not campaign.flaws
