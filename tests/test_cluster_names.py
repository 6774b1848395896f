"""`cluster` on machines that have the same host name."""
import pytest

from harness import LAB, RDMAMETER

# A machine is known by its boot ID. This gives the lab's first two hosts one name, and each an ID of its own.
RENAME = """
if [ "$OMPI_COMM_WORLD_RANK" -lt 2 ]; then hostname twin; fi
echo "machine-$OMPI_COMM_WORLD_RANK" >"$0.$OMPI_COMM_WORLD_RANK"
mount --bind "$0.$OMPI_COMM_WORLD_RANK" /proc/sys/kernel/random/boot_id
exec "$@"
"""


@pytest.mark.full
def test_a_slow_machine_is_found_although_another_has_its_name(host, tmp_path):
    script = tmp_path / "rename"
    script.write_text(RENAME)
    ended = host.spawn(LAB / "cluster", "3 --slow 2 unshare --uts --mount sh -e", script, RDMAMETER,
                       "cluster --device fi:tcp --interface fab0 --test bw --json").wait()
    result = ended.expect(3).result
    assert [end["host"] for end in result["ends"]] == ["twin#0", "twin#1", "node3"]
    assert [(finding["kind"], finding["hosts"]) for finding in result["findings"]] == [("slow", ["twin#1"])]
    assert "idle_ranks" not in [warning["code"] for warning in result["warnings"]]
