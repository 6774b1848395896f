"""GPU memory, with stand-ins for CUDA and HIP whose memory faults when the CPU touches it."""
import re
from pathlib import Path

import pytest

from harness import BUILD, NO_DEVICES, OPS, RDMAMETER

LIBRARIES = {"cuda": "libcuda.so.1", "rocm": "libamdhip64.so.7"}
ONCE = "--size 8 --count 4 --warmup 0"


def with_gpus(host, kind, works, pci=None):
    preloaded = host.environment.get("LD_PRELOAD", "")
    host.environment |= {"LD_PRELOAD": f"{BUILD}/tests/{LIBRARIES[kind]}:{preloaded}", "STAND_IN_GPU": works}
    if pci:
        host.environment["STAND_IN_GPU_PCI"] = ",".join(pci)
    return host


def gpus_used(ended):
    return sorted({int(index) for index in re.findall(r"memory on GPU (\d+)", ended.err)})


@pytest.mark.parametrize("works, registration", [("export", "dma-buf"), ("export import", "dma-buf"),
                                                 ("peermem", "peer-memory")])
def test_rocm_memory_is_verified_by_copying_back(softnic, works, registration):
    ended = with_gpus(softnic("ib"), "rocm", works).json("bw --memory ROCm:1 --op all --verify --size 8 --count 12")
    assert [row["op"] for row in ended.rows if row["status"] == "ok"] == OPS
    assert {(row["settings"]["memory"], row["settings"]["gpu_registration"]) for row in ended.rows} == {
        ("rocm:1", registration)}


def test_the_real_hip_is_loaded_and_says_that_it_has_no_gpu(refdev):
    if Path("/dev/kfd").exists():
        pytest.skip("this host has an AMD GPU")
    message = refdev.json("bw --memory rocm:0", status=1).error["message"]
    assert re.search("ROCm cannot (start|open GPU 0): hipError", message)


@pytest.mark.parametrize("kind, iface", [("cuda", 1), ("rocm", 2)])
def test_libfabric_is_told_whose_memory_it_is(host, kind, iface):
    host.environment |= {"LD_PRELOAD": f"{NO_DEVICES}:{BUILD}/tests/strict-fabric.so", "STRICT_GPU": "1"}
    ended = with_gpus(host, kind, "mapped").json(f"bw --device fi:cxi --memory {kind}:1 --op all --verify", ONCE,
                                                 env={"FI_CXI_ENABLE_WRITEDATA": "1"})
    assert [row["op"] for row in ended.rows if row["status"] == "ok"] == OPS
    assert set(re.findall(r"strict: iface (\d+), device (\d+)", ended.err)) == {(str(iface), "1")}


@pytest.mark.parametrize("device", ["fi:shm", "fi:tcp"])
def test_a_libfabric_built_without_gpus_says_so_and_touches_nothing(host, device):
    ended = with_gpus(host, "cuda", "").run(f"bw --device {device} --memory cuda:0 --op send", ONCE, status=1)
    assert "GPU memory" in ended.err + ended.out


def test_the_dma_buf_is_mapped_through_pcie_on_request(softnic):
    host = with_gpus(softnic("ib"), "cuda", "export pcie")
    assert host.json("bw --memory cuda:0 --pcie-mapping", ONCE).row["settings"]["gpu_registration"] == "dma-buf"
    ended = host.json("bw --memory cuda:0 --pcie-mapping", ONCE, env={"STAND_IN_GPU": "export peermem"}, status=1)
    assert "mapped through PCIe" in ended.error["message"]


def test_data_direct_never_falls_back(softnic):
    host = with_gpus(softnic("ib"), "cuda", "export peermem")
    assert "Data Direct on mlx5_0" in host.json("bw --memory cuda:0 --data-direct", ONCE, status=1).error["message"]


def test_managed_memory_is_registered_on_demand(softnic):
    host = with_gpus(softnic("ib"), "cuda", "tell peermem")
    ended = host.run("bw --memory cuda:1 --managed --odp", ONCE)
    assert "managed memory on GPU 1" in ended.err and "device memory" not in ended.err


@pytest.mark.parametrize("options, message", [
    ("--memory cuda:0,rocm:1", "GPUs of one kind"), ("--memory host,huge", "GPUs of one kind"),
    ("--peer-memory cuda:0,same", "GPUs of one kind"), ("--memory cuda,cuda", "GPUs of one kind"),
    ("--memory all", "not one of host, huge, cuda:0..., cuda, rocm:0..., rocm"),
    ("--memory rocm --pcie-mapping", "need CUDA"), ("--memory cuda --managed", "needs --odp"),
    ("--data-direct", "needs a GPU"),
])
def test_bad_usage_is_named(host, options, message):
    assert message in host.spawn(RDMAMETER, "bw", options).wait().expect(2).err


# Those of softnic's `gpus`, rail by rail.
NEAREST = [f"{rail + 2:04x}:04:00.0" for rail in range(8)]


def gpus_of(row):
    return [adapter["gpu"] for adapter in row["adapters"]]


def test_each_rail_gets_its_nearest_gpu_in_whatever_order_the_driver_has_them(softnic):
    host = with_gpus(softnic("gpus"), "cuda", "export tell", NEAREST[::-1])
    assert gpus_of(host.json("bw --device all --memory cuda --verify", ONCE).row) == NEAREST
    ended = host.json("bw --device mlx5_1 --memory cuda", ONCE)
    assert gpus_used(ended) == [6] and ended.row["settings"]["memory"] == "cuda:6"


def test_a_hidden_gpu_is_not_replaced_by_another(softnic):
    host = with_gpus(softnic("gpus"), "cuda", "export", NEAREST[:4])
    error = host.json("bw --device all --memory cuda", ONCE, status=1).error
    assert "mlx5_4" in error["message"] and NEAREST[4] in error["message"] and "CUDA_VISIBLE" in error["remedy"]


def test_a_list_names_a_gpu_for_each_adapter(softnic):
    host = with_gpus(softnic("gpus"), "rocm", "export", ["0000:1b:00.0", "0000:3b:00.0"])
    line = "bw --device mlx5_0,mlx5_1,mlx5_2 --memory rocm:1,rocm:1"
    assert gpus_of(host.json(line + ",rocm:0", ONCE).row) == ["0000:3b:00.0", "0000:3b:00.0", "0000:1b:00.0"]
    assert "mlx5_2" in host.json(line, ONCE, status=1).error["message"]


@pytest.mark.parametrize("options, message", [
    ("--device mlx5_0 --memory rocm:0,rocm:1", "has 1 adapter"),
    ("--device mlx5_0,mlx5_1 --peer-memory rocm:0,rocm:1,rocm:0", "has 2 adapters"),
    ("--device all --memory " + ",".join(["rocm:0"] * 8), "has 7 adapters")])
def test_no_gpu_of_a_list_goes_unused(softnic, options, message):
    host = with_gpus(softnic("gpus", mlx5_3={"state": "down"}), "rocm", "export", ["0000:1b:00.0", "0000:3b:00.0"])
    assert message in host.json("bw", options, ONCE, status=1).error["message"]


def test_the_nearest_gpu_must_exist_and_be_of_that_kind(softnic):
    error = with_gpus(softnic("gpus"), "rocm", "export", NEAREST).json("bw --memory rocm", ONCE, status=1).error
    assert "is not one for rocm" in error["message"]
    error = with_gpus(softnic("ib"), "cuda", "export").json("bw --memory cuda", ONCE, status=1).error
    assert "shows no GPU for mlx5_0" in error["message"]
