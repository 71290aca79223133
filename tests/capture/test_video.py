import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.launch import configure
from splatbase.capture.video.frames import save_frames
from splatbase.capture.video.picking import Picker
from splatbase.capture.video.staging import videos_in
from splatbase.host.stored import open_run
from tests.capture import folders as f
from tests.capture.cards import photograph, poses
from tests.runs import train

WALL = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 300), dtype=np.uint8), (3000, 120))


def film(path, pictures, codec="libx264", pixels="yuv420p", **tags):
    with av.open(path, "w") as video:
        # With B-frames, x265 gives a clip of two frames random timestamps.
        own = {"x265-params": "log-level=none:bframes=0"} if codec == "libx265" else {}
        stream = video.add_stream(codec, 30, {"crf": "10", "preset": "ultrafast"} | own)
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = pixels
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, "rgb24" if picture.dtype == np.uint8 else "rgb48le")
            video.mux(stream.encode(frame.reformat(format=pixels)))
        video.mux(stream.encode())
    return path


def picks(offsets, is_blurred=lambda number: False, most=400):
    kept = set()
    picker = Picker(lambda number, _: kept.add(number), kept.remove, most)
    for number, offset in enumerate(offsets):
        grey = np.ascontiguousarray(WALL[:, offset : offset + 200])
        picker.add(number, None, cv2.blur(grey, (7, 1)) if is_blurred(number) else grey)
        assert len(kept) <= most
    picker.finish()
    return sorted(kept)


def test_frames_are_picked_by_distance_and_sharpness():
    # Slow, at rest with a shaking hand, and fast.
    offsets = np.array([*range(100), *[100, 102] * 100, *range(100, 400, 3)])
    chosen = picks(offsets, lambda number: number % 3)
    assert all(number % 3 == 0 for number in chosen)
    assert sum(100 <= number < 300 for number in chosen) <= 2
    assert 30 < len(chosen) < 55 and np.diff(offsets[chosen]).max() < 25


def test_a_long_clip_is_thinned_evenly():
    chosen = picks(range(0, 2700, 3), most=40)
    assert len(chosen) >= 20 and chosen[0] < 60 and chosen[-1] > 840
    assert np.diff(chosen).max() < 3 * 900 / len(chosen)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_clip_is_read_as_ffmpeg_shows_it(tmp_path, degrees):
    plain, clip = film(tmp_path / "plain.mp4", [photograph(np.eye(4)[:3])] * 2), tmp_path / "clip.mov"
    with av.open(plain) as source, av.open(clip, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            target.mux(packet)
    subprocess.run(["ffmpeg", "-v", "error", "-i", clip, "-frames:v", "1", tmp_path / "shown.png"], check=True)
    save_frames(clip, tmp_path, 1600, 10)
    ours, shown = (
        np.asarray(Image.open(path), float) for path in (next(tmp_path.glob("*.jpg")), tmp_path / "shown.png")
    )
    assert shown.shape[:2] == ((240, 320) if degrees == 180 else (320, 240))
    assert np.abs(ours - shown).mean() < 12


# ITU-R BT.2408 gives the signals of an 18% grey card, which sRGB has at 118 of 255 under a white of 100%.
@pytest.mark.parametrize(("curve", "grey", "white"), [(18, 0.38, 0.75), (16, 0.38, 0.58)], ids=["HLG", "PQ"])
def test_ten_bit_hdr_keeps_grey_and_white(tmp_path, curve, grey, white):
    board = np.kron(np.indices((6, 8)).sum(axis=0) % 2, np.ones((32, 32)))
    picture = (65535 * np.where(board, white, grey))[..., None].repeat(3, axis=2).astype(np.uint16)
    clip = film(tmp_path / "clip.mov", [picture] * 2, "libx265", "yuv420p10le", color_trc=curve, color_primaries=9)
    save_frames(clip, tmp_path, 1600, 10)
    found = np.asarray(Image.open(next(tmp_path.glob("*.jpg"))))
    assert found[16, 16].tolist() == pytest.approx([101] * 3, abs=5)  # 26 of 203 cd/m²
    assert found[16, 48].min() > 235


def test_a_run_from_a_video_outlives_it_and_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NS_SPLAT_CACHE", str(tmp_path / "cache"))
    along = np.linspace(-1, 1, 24)
    path = poses(np.outer(along, [0.03, -0.02, 0]), np.column_stack([0.4 * along, 0.2 * along**2, 0 * along]))
    (data := tmp_path / "data").mkdir()
    film(data / "my clip.MP4", [photograph(pose) for pose in path])
    f.save(photograph(path[5] + [[0, 0, 0, 0], [0, 0, 0, -0.3], [0, 0, 0, 0]]), data / "still.png")
    before = f.snapshot(data)
    trainer = train("crossgrad", data, tmp_path / "runs", 3, data__max_photo_size=64)
    names = f.names(trainer.pipeline.datamanager.capture.train)
    assert "still.png" in names and sum(name.startswith("my clip.MP4/") for name in names) >= 4
    assert f.snapshot(data) == before
    scores = trainer.pipeline.scores()
    for folder in (data, tmp_path / "cache"):
        shutil.rmtree(folder)
    assert open_run(trainer.base_dir.rename(tmp_path / "moved") / "config.yml")[1].scores().items() >= scores.items()


@pytest.mark.parametrize(("file", "name"), [("my clip.MOV", "my clip"), ("transforms.json", "scene")])
def test_a_run_is_named_after_its_video(tmp_path, file, name):
    (tmp_path / "scene").mkdir()
    (data := tmp_path / "scene" / file).touch()
    config = configure("dropoutgs", ["--data", data, "--pipeline.datamanager.data", data])
    assert config.get_base_dir().parts[:2] == ("outputs", name)


def test_useless_clips_are_named(tmp_path):
    still = film(tmp_path / "still.mp4", [photograph(np.eye(4)[:3])] * 9)
    assert "hardly moves" in f.refusal(still)
    (tmp_path / "cut.mp4").write_bytes(still.read_bytes()[:2000])
    assert "Cannot read" in f.refusal(tmp_path / "cut.mp4")
    f.save(f.picture(), tmp_path / "still.jpg")
    (tmp_path / "cut.mp4").unlink()
    assert videos_in([tmp_path], notes := []) == [] and "Live Photos" in notes[0]
