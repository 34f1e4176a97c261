"""Faces and their histograms."""

from collections import Counter

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data, feature

from affstore import InputError
from affstore.extraction import cascade, faces, lbp, recordings


def found_in(pictures, choice=None, step=0.04):
    follower = faces.Follower("a.mp4", choice)
    return [follower.find(Image.fromarray(picture), n * step) for n, picture in enumerate(pictures)]


@pytest.mark.parametrize("levels", [1, 3, 256, None])
def test_histograms_equal_scikit_images(levels):
    noise = np.random.default_rng(0).integers(256 - (levels or 1), 256, (lbp.SIDE, lbp.SIDE), np.uint8)
    face = noise if levels else data.camera()[100 : 100 + lbp.SIDE, 200 : 200 + lbp.SIDE].copy()
    codes = feature.local_binary_pattern(face, 8, 1, "nri_uniform")[1:-1, 1:-1].astype(int)
    blocks = codes.reshape(10, 10, 10, 10).transpose(0, 2, 1, 3).reshape(100, 100)
    expected = np.concatenate([np.bincount(block, minlength=59) for block in blocks])
    assert_array_equal(np.round(100 * lbp.histograms(face)), expected)
    assert len(lbp.NAMES) == 5900


def test_the_cascade_finds_the_face_that_scikit_image_finds(scene):
    picture, theirs = scene((80, 160)), feature.Cascade(data.lbp_frontal_face_cascade_filename())
    (box,) = theirs.detect_multi_scale(picture, 1.1, 1, (60, 60), (130, 130))
    windows = cascade.detect(picture, np.geomspace(60, 130, 9), 1, cascade.STAGES)
    expected = [box["c"] + box["width"] / 2, box["r"] + box["height"] / 2, box["width"]]
    assert_allclose(windows[:, :3].mean(axis=0), expected, atol=6)


def test_a_face_is_registered_wherever_and_however_it_lies(scene):
    def registered(picture):
        face = found_in([picture] * 6, step=0.2)[-1]
        return face, faces.cut_out(Image.fromarray(picture), face, 60).ravel()

    upright, expected = registered(scene((80, 160)))
    for place, tilt in (((10, 160), 0), ((150, 120), 0), ((80, 160), 10), ((80, 160), -10)):
        face, pixels = registered(scene(place, tilt=tilt))
        assert np.degrees(upright.tilt - face.tilt) == pytest.approx(tilt, abs=3)
        assert np.corrcoef(pixels, expected)[0, 1] > 0.85


def test_a_still_face_is_steady_and_a_moving_one_is_followed(scene):
    noise = np.random.default_rng(0).normal(0, 4, (30, 200, 320))
    still = found_in(np.clip(scene((80, 160)) + noise, 0, 255).astype(np.uint8))
    assert np.abs(np.diff(still[10:], axis=0))[:, :3].mean() < 0.3
    moving = found_in([scene((10 + 5 * n, 160)) for n in range(25)])
    assert_allclose([face.x - moving[0].x for face in moving], 5 * np.arange(25), atol=7)


def test_several_faces_need_a_choice(scene):
    both, right = scene((5, 120), (150, 165)), scene((150, 165))
    with pytest.raises(InputError, match=r"a frame has 2 faces.*--face ID"):
        found_in([both])
    assert [found_in([both], choice)[0].x > 150 for choice in ("0", "1", "best")] == [False, True, True]
    # Nobody stands in for someone who is out of sight.
    assert [face and face.x < 150 for face in found_in([both, right, both], "0")] == [True, None, True]
    with pytest.raises(InputError, match="face 0 is now someone else"):
        found_in([right, both], "0", step=1)


def test_the_astronauts_suit_and_helmet_are_no_faces():
    portrait = Image.fromarray(data.astronaut()).convert("L")
    for side in range(240, 520, 40):
        for face in found_in([np.array(portrait.resize((side, side)))] * 2, step=1):
            assert_allclose(np.divide(face[:2], side), [0.44, 0.22], atol=0.02)


@pytest.mark.parametrize("name", ["a.avi", "a.mp4"])
def test_frames_that_are_coded_out_of_order_get_their_times(tmp_path, scene, name):
    with av.open(tmp_path / name, "w") as file:
        stream = file.add_stream("libx264", 25, width=320, height=200)
        for _ in range(12):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(scene((80, 160)), "gray")))
        file.mux(stream.encode())
    with recordings.opened(tmp_path / name, Counter()) as recording:
        assert_allclose([time for _, time, _ in recording.pictures(None)], np.arange(12) / 25)


def test_a_face_that_is_never_there_is_refused(movie, scene, extract):
    with pytest.raises(InputError, match="has no face 2, as it shows only 2"):
        extract(movie([scene((5, 120), (150, 165))]), "lbp", face="2")


def test_frames_keep_their_own_times_and_one_with_no_face_has_no_features(movie, scene, extract):
    face, times = scene((80, 160)), [0, 33, 100, 120, 400]
    found = extract(movie([0 * face, face, scene(), face, face], times), "lbp")
    assert_allclose(found.time, np.divide(times, 1000))
    assert_allclose(found.values.sum(axis=1), [np.nan, 100, np.nan, 100, 100], rtol=1e-5)
    assert "no face, and so no features. 2" in found.notes


@pytest.mark.parametrize(
    ("fps", "numbers"), [(5, [0, 5, 10]), (15, [0, 2, 3, 5, 7, 8, 10]), (60, list(range(11)))]
)
def test_fps_takes_the_nearest_frames_at_even_steps(movie, fps, numbers):
    with recordings.opened(movie([np.full((8, 8), n, np.uint8) for n in range(11)]), Counter()) as recording:
        found = [(number, time, picture[0, 0]) for number, time, picture in recording.pictures(fps)]
    assert_allclose(found, [(number, n / min(fps, 25), number) for n, number in enumerate(numbers)])


@pytest.mark.parametrize(("turns", "mirrored"), [(1, False), (2, False), (3, False), (0, True), (1, True)])
def test_the_files_rotation_is_honoured(movie, scene, extract, turns, mirrored):
    face = scene((80, 160))
    stored = np.rot90(np.fliplr(face) if mirrored else face, -turns)
    turned = extract(movie([stored], name="turned.mov", shown=(90 * turns, mirrored)), "lbp")
    assert np.isfinite(turned.values).all()
    assert_array_equal(turned.values, extract(movie([face]), "lbp").values)
