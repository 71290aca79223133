import os

from tests.runs import run_commands

KERNEL = """
from splatbase.caches import cached_njit
from package.shared import FACTOR

@cached_njit()
def scaled(value):
    return FACTOR * value

print(scaled(1), sum(scaled.stats.cache_hits.values()))
"""


def run_kernel(folder, factor, **variables):
    (folder / "package").mkdir(exist_ok=True)
    (folder / "package/shared.py").write_text(f"FACTOR = {factor}")
    if not (folder / "package/kernel.py").exists():
        (folder / "package/kernel.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": ""} | variables
    return run_commands(["python", "-c", "import package.kernel"], cwd=folder, env=environment)[0].split()


def test_a_kernel_is_compiled_again_only_when_a_file_that_it_imports_changes(tmp_path):
    assert [run_kernel(tmp_path, factor) for factor in (2, 2, 3)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_with_nowhere_to_write_it_still_runs(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__pycache__").touch()  # a file blocks root too
    assert run_kernel(tmp_path, 2, NS_SPLAT_CACHE=str(tmp_path / "package/__pycache__/home")) == ["2", "0"]
