from pathlib import Path

from benchmarks import jobs


def test_a_result_is_kept_only_for_the_code_that_gave_it(tmp_path, monkeypatch):
    (source := tmp_path / "splatbase" / "render" / "a.py").parent.mkdir(parents=True)
    job, digest, paths = jobs.Job("dropoutgs", Path("fern")), jobs.code_version.__wrapped__, []
    monkeypatch.setattr(jobs, "code_version", lambda: digest(tmp_path))
    for text in ("rate = 1", "rate = 2", "rate = 1"):
        source.write_text(text)
        paths.append(job.result_path(tmp_path))
    assert paths[0] == paths[2] != paths[1]
