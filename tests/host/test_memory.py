import platform

import psutil
import pytest
import torch

from splatbase.host.photos import BudgetedCache
from tests.runs import prepare


def test_a_cache_stops_at_its_budget_and_still_serves():
    cache = BudgetedCache({torch.device("cpu"): 1000})
    for key in range(10):
        assert cache.get(key, lambda key=key: {"image": torch.full((100,), float(key))})["image"][0] == key
    assert sum(cache.bytes.values()) == 800 and [key for key in range(10) if key in cache] == [0, 1]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep freed memory")
def test_freed_memory_goes_back_to_the_system_during_a_run(town, tmp_path):
    trainer = prepare("crossgrad", town, tmp_path, 50)
    trainer.take_step()

    blocks = [torch.ones(2**22) for _ in range(20)]
    del blocks[:-1]
    held = psutil.Process().memory_info().rss
    while trainer.steps_done < 50:
        trainer.take_step()
    assert psutil.Process().memory_info().rss < held - 200e6
