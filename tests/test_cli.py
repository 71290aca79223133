import re
from pathlib import Path

import pytest
from PIL import Image

from splatcli.main import main


def test_inspect_tells_the_split_the_groups_and_the_method(town, tmp_path, capsys):
    main(["inspect", str(town), "--picture", str(tmp_path / "cameras.png")])
    output = capsys.readouterr().out
    assert "14 to train on, 4 held out" in output and "7 near and 7 far" in output and "ns-train crossgrad" in output
    assert "1,600 views, in roughly a minute" in output
    assert Image.open(tmp_path / "cameras.png").width > 1000
    main(["inspect", str(town), "--picture", str(tmp_path / "cameras.png"), "--train-views", "3"])
    assert "ns-train dropoutgs" in capsys.readouterr().out


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="neither a run"):
        main(["report", str(tmp_path)])


def test_the_library_example_runs_and_learns():
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/library.md").read_text(), re.S)
    exec(example, found := {})
    assert found["error"]() < 0.5 * found["error_before"]
    assert len(found["params"]["means"]) > 200
