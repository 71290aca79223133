"""The report, as a reader sees it."""

import re
import shutil
import threading

import pytest

from splatcli.main import main
from splatcli.report.charts import _rows
from splatcli.report.perceptual import Networks
from splatcli.report.runs import summarise_run
from tests.runs import prepare, train
from tests.viewer.browser import open_page


@pytest.fixture(scope="module")
def runs(town, tmp_path_factory):
    """A short run and a longer, an unfinished one, one at another size, and one with nothing held out."""
    folder = tmp_path_factory.mktemp("runs")
    data = shutil.copytree(town, folder / "<b onclick=x>&town")
    stopped = prepare("crossgrad", data, folder / "c", 50, model__ssim_lambda=0.5)
    stopped.take_step()
    stopped.stop_training = True
    stopped.train()
    return [
        train("crossgrad", town, folder / "a", 5),
        train("crossgrad", town, folder / "b", 60),
        stopped,
        train("dropoutgs", town, folder / "d", 80, data__max_photo_size=32),
        train("dropoutgs", town, folder / "e", 5, data__hold_out_every=0),
    ]


@pytest.fixture(scope="module")
def report(runs, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    main(["report", *(str(run.base_dir) for run in runs), "--output", str(path), "--photos", "1"])
    return path


def test_it_is_self_contained_and_names_stay_text(report):
    page = report.read_text()
    assert "&lt;b onclick=x&gt;&amp;town" in page and "<b onclick" not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_a_reader_on_a_phone_sees_which_run_is_better(runs, report):
    with open_page(report.as_uri(), (390, 800)) as page:

        def row(label):
            return page.locator("tr", has_text=label).first.locator("td").all_inner_texts()

        psnr = [f"{run.history.rows[-1]['psnr']:.2f}" for run in (runs[0], runs[1], runs[3])]
        assert [row("PSNR (dB)")[i] for i in (0, 1, 3)] == [psnr[0], f"★ {psnr[1]}", psnr[2]]
        assert row("Training time")[1].endswith(f"{runs[1].history.rows[-1]['seconds']:.0f} s")
        assert row("ssim-lambda")[:3] == ["0.12", "0.12", "0.5"]
        listed = page.locator(".runs li").all_inner_texts()
        assert "unfinished: 1 of 50" in listed[2] and "not comparable" not in listed[2]
        assert "another size" in listed[3] and "another split" in listed[4] and "nothing held out" in listed[4]
        assert page.get_by_alt_text("between two photos").count() == 5
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        lines = """all => all.map(cell => {
            const range = new Range(); range.selectNodeContents(cell); return range.getClientRects().length
        })"""
        assert set(page.locator(".scores td").evaluate_all(lines)) == {1}
        (picture := page.get_by_alt_text("render").first).click()
        assert page.get_by_alt_text("Enlarged").bounding_box()["width"] > 2 * picture.bounding_box()["width"]


def test_curves_end_at_the_final_score(runs):
    for run in runs[1:3]:
        summary = summarise_run(run.base_dir, 0, [], Networks())
        assert (_rows(summary)[-1]["step"], _rows(summary)[-1]["psnr"]) == (run.steps_done - 1, summary.scores["psnr"])
    assert sum("psnr" in row for row in runs[1].history.rows) >= 3


def test_a_stalled_download_is_left_behind(town, tmp_path, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr("splatcli.report.perceptual.Lpips", lambda *_: over.wait())
    monkeypatch.setattr("splatcli.report.perceptual._PATIENCE", 0.1)
    run = train("crossgrad", town, tmp_path, 1, model__lpips_net="alex").base_dir
    main(["report", str(run), "--output", str(tmp_path / "page.html")])
    over.set()
    assert (
        "LPIPS was left out: the alex network could not be downloaded in time" in (tmp_path / "page.html").read_text()
    )
