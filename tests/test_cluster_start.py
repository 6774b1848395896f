"""`cluster` starts its own ranks: over a remote shell, and under Slurm."""
import os
import resource
import signal

import pytest
import yaml

from harness import BUILD, LAB, MPIRUN, RDMAMETER, ROOT, document, wait_until
from test_cluster import TCP, blamed, matrices, passed

full = pytest.mark.full
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="slurmd needs root")
BRIEF = f"{TCP} --test bw"


def on_head(host, lab, *options, shell="/run/enter", **process):
    return host.spawn(LAB / "cluster", lab, "--head", RDMAMETER, "cluster", BRIEF, *options, "--ssh-command",
                      [shell], **process)


def hosts(result):
    return [end["host"] for end in result["ends"]]


def reasons(result):
    return [entry["message"] for entry in result["not_judged"] if entry["code"] == "unmeasured"]


def test_hosts_that_cannot_be_reached_are_named_and_the_rest_tested(host, tmp_path):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbfnode2 slots=8\r\nnode[7-8] # away\r\nnode1\r\n")
    (tmp_path / "tmp").mkdir()
    # Sites set these to put MPI on the fabric, and a login may print anything.
    site = {"OMPI_MCA_pml": "ucx", "OMPI_MCA_btl_tcp_if_include": "ib0", "TMPDIR": tmp_path / "tmp"}
    shell = """sh -c 'echo "motd: a:b"; exec /run/enter "$@"' sh"""
    ended = on_head(host, "2", "--json --hosts", tmp_path / "hosts", shell=shell, env=site).wait().expect(4)
    result = ended.result
    assert hosts(result) == ["node2", "node1"] and matrices(result)[0]["links"] == 2
    assert result["left_out"] == ["node7", "node8"]
    (reason,) = reasons(result)
    assert reason.startswith("node[7-8] could not be reached") and "namespace" in reason
    assert "idle_ranks" not in [warning["code"] for warning in result["warnings"]]
    assert "mpirun" not in ended.err and not list((tmp_path / "tmp").glob("rdmameter*"))


@full
def test_a_folder_for_temporary_files_may_have_any_name(host, tmp_path):
    (tmp_path / "a b:c").mkdir()
    ended = on_head(host, "2", "--hosts node[1-2] --json", env={"TMPDIR": tmp_path / "a b:c"}).wait()
    assert hosts(passed(ended, ended.result)) == ["node1", "node2"]


def test_the_interface_for_mpi_cannot_be_a_command(host):
    ended = on_head(host, "2", "--hosts node[1-2] --mpi-interface", ["$(true)"]).wait().expect(2)
    assert "not the name of an interface" in ended.err


@full
def test_mpi_stays_off_a_fabric_that_is_cut(host):
    ended = on_head(host, "2 --cut 1,2", "--hosts node[1-2] --timeout 3s --json").wait().expect(3)
    assert blamed(ended.result) == [("unreachable", "node1", "node2")]


@full
def test_the_host_that_it_is_typed_on_can_take_part(host):
    command = f"{RDMAMETER} cluster {BRIEF} --hosts 'node[1-2]' --ssh-command /run/enter --json"
    # The shell stays on the head, whose switches would go with its last process.
    ended = host.spawn(LAB / "cluster", "2 --head sh -c", [f'/run/enter node2 "{command}"; exit $?']).wait()
    assert sorted(hosts(passed(ended, ended.result))) == ["node1", "node2"]


@full
def test_an_interrupt_reaches_rank_0_which_saves_the_result(host, tmp_path):
    started = on_head(host, "4", f"--hosts node[1-4] --time 1s --output {tmp_path}/saved.json")
    wait_until((tmp_path / "saved.json.partial").exists, "a checkpoint")
    started.signal(signal.SIGINT)
    started.wait().expect(130)
    result = document((tmp_path / "saved.json").read_text())
    assert result["error"]["code"] == "interrupted" and 0 < matrices(result)[0]["links"] < 12


@full
def test_a_result_that_cannot_be_written_is_a_failure(host):
    with open("/dev/full", "w") as disk:
        assert "cannot write" in on_head(host, "2", "--hosts node[1-2] --json", stdout=disk).wait().expect(1).err


@pytest.mark.parametrize("shell, timeout, cause", [
    ("sh -c 'echo Permission denied; exit 255'", "60s", "Permission denied"),
    ("sh -c 'sleep 100'", "200ms", "no answer in 200ms"),
    ("printf '\\nrdmameter-answers 0.0.1 eth0 192.0.2.1\\n%.0s%.0s'", "60s", "it has rdmameter 0.0.1")])
def test_too_few_hosts_is_a_failure_with_each_cause(host, shell, timeout, cause):
    ended = host.json(f"cluster --hosts n[001-130] --timeout {timeout} --ssh-command", [shell], status=1)
    assert "0 of 130 can be reached" in ended.error["message"]
    (reason,) = reasons(ended.result)
    assert reason.startswith("n[001-130]") and cause in reason


def test_the_causes_are_shown_in_text_too(host):
    assert "a,b could not be reached" in host.run("cluster --hosts a,b --ssh-command false", status=1).err


def fake(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_a_launcher_that_starts_nothing_is_a_failure_whatever_its_status(host, tmp_path):
    ended = on_head(host, "2", "--hosts node[1-2] --json", env=fake(tmp_path, "mpirun", "exit 0")).wait().expect(1)
    assert ended.error["message"] == "mpirun could not start the ranks"
    batch = {"SLURM_JOB_ID": 1, "SLURM_PROCID": 0, "SLURM_JOB_NUM_NODES": 3}
    ended = host.run("cluster", env=batch | fake(tmp_path, "srun", 'echo "$@" >&2'), status=1)
    assert "--ntasks 3" in ended.err and "--mpi=pmix" in ended.err and "srun ended before the test did" in ended.err


@full
def test_a_launcher_that_hangs_is_ended(host, tmp_path):
    version = host.run("--version").out.split()[1]
    shell = f"printf '\\nrdmameter-answers {version} mgmt0 192.0.2.1\\n%.0s%.0s'"
    env = fake(tmp_path, "mpirun", "exec sleep 200")
    ended = on_head(host, "2", "--hosts node[1-2] --timeout 2s --json", shell=shell, env=env).wait().expect(1)
    assert ended.error["message"] == "mpirun has not started the ranks in 24s"


def test_mpirun_may_open_as_many_files_as_the_system_allows(host, tmp_path):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))

    env = fake(tmp_path, "mpirun", "echo limit $(ulimit -n)")
    assert "limit 512" in on_head(host, "2", "--hosts node[1-2]", env=env, preexec_fn=lower_limit).wait().err


@pytest.mark.parametrize("options, cause", [
    ("--hosts node1", "at least two hosts"), ("--hosts node[1-", "closing bracket"),
    ("--hosts ./absent", "cannot read"), ("--hosts n[1-99999]", "at most 16384"),
    ("--ssh-command rsh", "needs --hosts")])
def test_bad_hosts_are_refused(host, options, cause):
    assert cause in host.run("cluster", options, status=2).err


def test_hosts_under_a_launcher_are_refused(host):
    assert "leave out mpirun" in host.spawn(MPIRUN, "-n 1", RDMAMETER, "cluster --hosts a,b").wait().expect(2).err


@full
def test_the_mpijob_runs_in_what_the_operator_sets_up(host, tmp_path):
    job = yaml.safe_load((ROOT / "examples" / "cluster-mpijob.yaml").read_text())
    (launcher,) = job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"]
    (tmp_path / "hostfile").write_text("node1 slots=1\nnode2 slots=1\n")
    command = [word.replace("/etc/mpi", str(tmp_path)) for word in launcher["command"]]
    env = fake(tmp_path, "ssh", 'while [ "$1" = -o ]; do shift 2; done; exec /run/enter "$@"')
    env = {"PATH": f"{BUILD}:{env['PATH']}", "OMPI_MCA_orte_default_hostfile": tmp_path / "hostfile",
           "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10", "OMPI_MCA_orte_set_default_slots": 1}
    ended = host.spawn(LAB / "cluster", "2 --head", command, BRIEF, "--json", env=env).wait()
    assert hosts(passed(ended, ended.result)) == ["node1", "node2"]


def in_slurm(host, folder, lab, *command):
    return host.spawn(LAB / "slurm", lab, "--", *command, env={"PATH": f"{BUILD}:{os.environ['PATH']}"}, cwd=folder)


@full
@needs_root
def test_the_sbatch_script_names_a_slow_host(host, tmp_path):
    script = ROOT / "examples" / "cluster.sbatch"
    in_slurm(host, tmp_path, "3 --slow 2", "sbatch --wait --nodes 3", script, BRIEF).wait().expect(3)
    result = document((tmp_path / "rdmameter-1.json").read_text())
    assert blamed(result) == [("slow", "node2")]
    assert [end["topology_addr"] for end in result["ends"]] == [f"leaf1.node{k}" for k in (1, 2, 3)]
    assert "node2 is slow" in (tmp_path / "rdmameter-1.txt").read_text()


@full
@needs_root
def test_an_interrupt_passes_through_srun(host, tmp_path):
    script = f"""rdmameter cluster {BRIEF} --hosts 'node[2-4]' --time 2s --output saved.json &
        for try in $(seq 600); do test -e saved.json.partial || sleep 0.1; done; kill $!; wait $!"""
    in_slurm(host, tmp_path, "4", "salloc --nodes 4 sh -c", [script]).wait().expect(130)
    result = document((tmp_path / "saved.json").read_text())
    assert hosts(result) == ["node2", "node3", "node4"] and 0 < matrices(result)[0]["links"] < 6
