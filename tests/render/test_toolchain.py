"""What is said on machines whose GPU cannot be used yet. Scripts stand in for nvcc and nvidia-smi."""

import pytest
import torch

from splatbase.errors import Refusal
from splatbase.render import build, driver, toolkit
from tests.runs import prepare


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder that is the whole PATH, and holds a g++."""
    script(tmp_path / "bin/g++", "")
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for variable in ("CXX", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(toolkit.sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setattr(toolkit, "_candidates", lambda: list(map(str, tmp_path.glob("bin/nvcc"))))
    return tmp_path


def install_nvcc(machine, release="13.1", headers=("cuda_runtime.h", "cccl/cub/cub.cuh")):
    real = script(machine / "cuda/bin/nvcc", f'echo "release {release}, V1"; echo "#$ _HERE_={machine}/cuda/bin"')
    script(machine / "bin/nvcc", f'exec {real} "$@"')
    for header in headers:
        script(machine / "cuda/include" / header, "")


def test_a_wrapper_script_leads_to_its_toolkit(machine):
    install_nvcc(machine)
    assert toolkit.find_toolkit() == machine / "cuda"


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("bin/nvcc", r"no nvcc.*pip install 'cuda-toolkit\[nvcc,cccl\]==13"),
        ("bin/g++", r"no g\+\+"),
        ("Python.h", "Python.h is missing.*-dev"),
        ("cuda/include/cuda_runtime.h", "has no cuda_runtime.h"),
        ("cuda/include/cccl/cub/cub.cuh", "lacks the CCCL"),
        (None, "is of CUDA 12.4, and torch of 13.0"),
    ],
)
def test_what_is_missing_is_named(machine, fault, named):
    install_nvcc(machine, "13.0" if fault else "12.4")
    if fault:
        (machine / fault).unlink()
    with pytest.raises(Refusal, match=named):
        toolkit.find_toolkit()


@pytest.mark.parametrize(("gigabytes", "jobs"), [(2, 1), (15, 4), (500, 16)])
def test_the_jobs_fit_the_memory_and_the_cores(monkeypatch, gigabytes, jobs):
    monkeypatch.setattr(build, "free_memory", lambda device: gigabytes * 1e9)
    monkeypatch.setattr(build.os, "cpu_count", lambda: 16)
    assert build.job_count() == jobs


def install_driver(machine, version, capability):
    script(machine / "bin/nvidia-smi", f'case $1 in *compute*) echo {capability};; *) echo "Card, {version}.1";; esac')


@pytest.mark.parametrize(
    ("version", "capability", "advice"),
    [(535, 8.6, "whl/cu126"), (570, 12.0, "whl/cu128"), (470, "unknown", "whl/cu118"), (418, 7.5, "Update the driver")],
)
def test_an_old_driver_is_told_which_torch_it_needs(machine, monkeypatch, version, capability, advice):
    install_driver(machine, version, capability)
    assert f"driver, {version}, is too old" in driver.why_no_gpu() and advice in driver.why_no_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert driver.why_no_gpu() is None


@pytest.mark.parametrize(("capability", "advice"), [((7, 0), "whl/cu126"), ((6, 1), "7.0 or more"), ((8, 9), None)])
def test_an_old_gpu_is_too(machine, monkeypatch, capability, advice):
    install_driver(machine, 580, "{}.{}".format(*capability))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Card")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_120", "compute_120"])
    assert advice in driver.why_unusable() if advice else driver.why_unusable() is None


def test_training_on_the_cpu_beside_a_gpu_says_why(town, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("splatbase.host.checks.why_no_gpu", lambda: "The driver is too old.")
    monkeypatch.setattr("splatbase.host.prepare.chosen_settings", lambda *_: {})
    prepare("crossgrad", town, tmp_path)
    assert "The driver is too old.\nUntil then, training runs on the CPU" in capsys.readouterr().out
