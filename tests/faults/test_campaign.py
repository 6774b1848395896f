"""A seeded sample of the fault campaign. scripts/faults runs all of it."""
import pytest

from faults.campaign import Campaign, reference_scenes


@pytest.mark.parametrize("scene", reference_scenes(), ids=lambda scene: scene.name)
def test_faults_end_well(scene):
    campaign = Campaign(sample=8)
    assert campaign.run(scene).total() and not campaign.flaws
