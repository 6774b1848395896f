"""A seeded sample of the fault campaign. scripts/faults runs all of it."""
import pytest

from faults.campaign import Campaign, reference_scenes


@pytest.mark.parametrize("scene", reference_scenes(), ids=lambda scene: scene.name)
def test_faults_end_well(scene):
    campaign = Campaign(sample=8)
    assert campaign.run(scene).total() and not campaign.flaws


def test_every_thread_that_cannot_start_leaves_nothing_open():
    campaign = Campaign(["fail"], "pthread_create")
    scene = next(scene for scene in reference_scenes() if "--threads" in scene.name)
    assert campaign.run(scene).total() and not campaign.flaws
