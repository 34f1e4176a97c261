"""The extractors' speed against openSMILE and scikit-image, and their accuracy on two corpora.

    python benchmarks/media.py DATA [voice] [lbp] [scores]

DATA holds the folders emodb and javanese; docs/benchmarks.md gives their sources. `voice` needs openSMILE.
Times are CPU seconds after a first small run. Ours are of a whole ingest, and the peers' store nothing.
"""

import logging
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from skimage import data, feature, transform

from affstore import Store
from affstore.extraction.lbp import BINS, BLOCKS, SIDE

RATE, SPEECH_SECONDS, VIDEOS = 16_000, 300, 10


def cpu_seconds(work: Callable[[Path], object], small: Path, full: Path) -> float:
    work(small)
    start = time.process_time()
    work(full)
    return time.process_time() - start


def ingest(source: Path, **options: object) -> None:
    with TemporaryDirectory() as folder:
        Store(folder).ingest(source, "d", jobs=1, **options)


def pcm(path: Path) -> bytes:
    with wave.open(str(path)) as file:
        return file.readframes(file.getnframes())


def egemaps(path: Path) -> list[np.ndarray]:
    """One-second windows around every half second."""
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)
    sound = np.frombuffer(pcm(path), np.int16).astype(np.float32) / 32768
    centres = range(RATE // 4, len(sound), RATE // 2)
    return [smile(sound[max(0, centre - RATE // 2) : centre + RATE // 2], RATE) for centre in centres]


def plain_lbp(folder: Path) -> list[np.ndarray]:
    """The largest face of each frame at the size that affstore uses, neither steadied nor turned."""
    cascade, rows = feature.Cascade(data.lbp_frontal_face_cascade_filename()), []
    blocks = np.arange(SIDE - 2) * BLOCKS // (SIDE - 2)
    offsets = BINS * (BLOCKS * blocks[:, None] + blocks)
    for path in sorted(folder.iterdir()):
        with av.open(path) as file:
            for frame in file.decode(video=0):
                grey = frame.to_ndarray(format="gray")
                if boxes := cascade.detect_multi_scale(grey, 1.2, 1, (60, 60), grey.shape):
                    box = max(boxes, key=lambda box: box["width"])
                    face = grey[box["r"] : box["r"] + box["height"], box["c"] : box["c"] + box["width"]]
                    face = transform.resize(face, (SIDE, SIDE), preserve_range=True).astype(np.uint8)
                    codes = feature.local_binary_pattern(face, 8, 1, "nri_uniform")[1:-1, 1:-1].astype(int)
                    rows.append(np.bincount((offsets + codes).ravel(), minlength=BLOCKS**2 * BINS))
    return rows


def voice(corpora: Path, scratch: Path) -> None:
    speech = b"".join(map(pcm, sorted((corpora / "emodb/clips").iterdir())))
    files = scratch / "small.wav", scratch / "full.wav"
    for path, seconds in zip(files, (2, SPEECH_SECONDS), strict=True):
        with wave.open(str(path), "w") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(speech[: 2 * RATE * seconds])
    ours = cpu_seconds(lambda path: ingest(path, extract="voice", units=0.5, window=1), *files)
    compare(f"voice, {SPEECH_SECONDS} s of speech", ours, "eGeMAPS", cpu_seconds(egemaps, *files))


def lbp(corpora: Path, scratch: Path) -> None:
    videos = sorted((corpora / "javanese/clips").iterdir())
    folders = scratch / "small", scratch / "full"
    for folder, some in zip(folders, (videos[:1], videos[:: len(videos) // VIDEOS]), strict=True):
        folder.mkdir()
        for path in some:
            (folder / path.name).write_bytes(path.read_bytes())
    ours = cpu_seconds(lambda folder: ingest(folder, extract="lbp"), *folders)
    compare(f"lbp, {VIDEOS} clips", ours, "scikit-image", cpu_seconds(plain_lbp, *folders))


def compare(task: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{task}: affstore {ours:.1f} s, {peer} {theirs:.1f} s, {theirs / ours:.1f}x", flush=True)


def scores(corpora: Path, scratch: Path) -> None:
    store = Store(scratch / "store")
    print("| clip UA of auto, --cv 5 | --scale standard | any scaling |\n|---|---|---|")
    for corpus, extractor in (("emodb", "voice"), ("javanese", "voice"), ("javanese", "lbp")):
        name, table = f"{corpus} {extractor}", corpora / corpus / "clips.csv"
        options = {"extract": extractor, "units": "sequence", "sequence_table": table, "label": "emotion"}
        store.ingest(corpora / corpus / "clips", name, **options)
        runs = (store.train(name, system="auto", cv=5, scale=one, track=False) for one in ("standard", None))
        print("|", " | ".join([name, *(f"{100 * run['ua'][0]:.1f}" for run in runs)]), "|", flush=True)


if __name__ == "__main__":
    parts = {"voice": voice, "lbp": lbp, "scores": scores}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= parts.keys():
        sys.exit(__doc__)
    logging.getLogger("affstore").setLevel(logging.ERROR)
    for part in sys.argv[2:] or parts:
        with TemporaryDirectory() as scratch:
            parts[part](Path(sys.argv[1]), Path(scratch))
