"""What compare and --expect did not see must not pass."""
import pytest

from saved import FORMAT_1, bw, cluster, lat, made_up, on_host, save
from test_report_perftest import BANNER, RULE, TABLE


def folder(path, results):
    path.mkdir()
    for number, result in enumerate(results):
        save(path / f"{number}.json", result)
    return path


def test_a_pair_that_an_earlier_matrix_found_cut_is_not_judged(sanitized):
    ended = sanitized.run("report", FORMAT_1 / "cluster.json", "--expect", "p50<1s", status=4)
    assert "cannot all reach each other" in ended.out.splitlines()[0]


def test_an_unsupported_matrix_is_not_judged(sanitized, tmp_path):
    result = cluster(3)
    (row,) = result["results"]
    empty = row["matrix"] | {"values": [[None] * 3] * 3}
    result["results"].append(row | {"op": "read", "status": "unsupported", "matrix": empty})
    sanitized.run("report", save(tmp_path / "r.json", result), "--expect", "gbps>1", status=4)


@pytest.mark.parametrize("other", [made_up(*lat(1000)), made_up(command="perftest", partial=True)])
def test_one_file_of_several_without_the_figure_is_not_judged(sanitized, tmp_path, other):
    runs = folder(tmp_path / "runs", [made_up(*lat(1000, p99=2000)), other])
    sanitized.run("report", runs, "--expect", "p99<5us", status=4)


@pytest.mark.parametrize("first, status", [(TABLE, 0), (BANNER, 4), (TABLE.removesuffix(RULE + "\n") + "\n", 4)],
                         ids=["whole", "no rows", "no end"])
def test_a_test_that_died_in_a_perftest_log_is_not_judged(sanitized, tmp_path, first, status):
    (tmp_path / "log").write_text(first + TABLE.removeprefix(RULE))
    sanitized.run("report", tmp_path / "log", "--expect", "gbps>1", status=status)


def test_a_folder_that_lacks_most_of_its_hosts_is_not_judged(sanitized, tmp_path):
    runs = [on_host(f"n{i}", *bw(100, 100, 101)) for i in range(5)]
    ended = sanitized.run("compare", folder(tmp_path / "old", runs), folder(tmp_path / "new", runs[:2]), status=4)
    assert "n4 mlx5_0 to server mlx5_0 is not in" in ended.out


def test_the_tail_of_one_host_in_a_folder_is_judged(sanitized, tmp_path):
    old, new = (folder(tmp_path / name, [on_host(f"n{i}", *lat(*[1000] * 5, p99=p99)) for i, p99 in enumerate(tails)])
                for name, tails in (("old", [2000] * 5), ("new", [2000] * 4 + [200000])))
    assert "n4 mlx5_0 to server mlx5_0: p99 went" in sanitized.run("compare", old, new, status=3).out


def test_a_figure_that_was_asked_for_and_old_lacks_is_not_judged(sanitized, tmp_path):
    old, new = save(tmp_path / "old", made_up(*lat(1000))), save(tmp_path / "new", made_up(*lat(1000, p99=1e9)))
    assert "has no p99 in" in sanitized.run("compare", old, new, "--figure", "p50,p99", status=4).out


def test_a_page_takes_more_files_than_a_command_line_does(sanitized, tmp_path):
    row = {"test": "connect", "step": "create_id", "params": {"count": 1}, "latency_ns": {"mean": 1000}}
    runs = folder(tmp_path / "runs", [made_up(row, command="connect")] * 300)
    sanitized.run("report", runs, "--html", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("\n1.00 us</title>") == 300
