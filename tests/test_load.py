"""--load with several adapters."""
import pytest


@pytest.mark.parametrize("options", ["", "--reverse", "--threads 4"])
def test_each_adapter_has_a_load(refdev, options):
    """Each posting thread has a link of 0.01 Gb/s, so only two loads can carry more than that."""
    rows = refdev.json("lat --load --load-size 4k --op read --device refdev0,refdev0 --time 400ms", options,
                       env={"REFDEV_GBPS": 0.01}).rows
    assert [row["load"] for row in rows] == ["idle", "loaded"]
    assert 0.0101 < rows[1]["load_gbps"] < 0.0201
