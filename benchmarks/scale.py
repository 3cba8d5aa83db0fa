"""The largest jobs from end to end, on synthetic data. `make bench-scale` runs them."""

import h5py
import numpy as np
import pandas as pd
from commands import GB, measured, measured_command

import zsbench


def write_open_images(folder, pictures, lines_each, seen, unseen, dim):
    rng, mids = np.random.default_rng(0), [f"/m/{number:05x}" for number in range(seen + unseen)]
    names = [f"label{number}" for number in range(len(mids))]
    (folder / "classes-trainable.txt").write_text("\n".join(mids[:seen]))
    (folder / "unseen.txt").write_text("\n".join(mids[seen:]))
    pd.Series(names, mids).to_csv(folder / "class-descriptions.csv", header=False)
    pd.DataFrame(rng.random((len(mids), 50)), names).to_csv(
        folder / "words.txt", sep=" ", header=False
    )
    ids = np.array([b"%016x" % n for n in rng.integers(1 << 62, size=sum(pictures.values()))])
    parts = np.split(ids, np.cumsum(list(pictures.values()))[:-1])
    for part, own in zip(pictures, parts, strict=True):
        with (folder / f"{part}-annotations-human-imagelabels.csv").open("wb") as file:
            file.write(b"ImageID,Source,LabelName,Confidence\n")
            for some in np.array_split(own, 20):
                firsts = rng.integers(len(mids), size=(len(some), 1))
                labels = ((firsts + np.arange(lines_each)) % len(mids)).ravel().tolist()
                verdicts = rng.integers(2, size=len(labels)).tolist()
                lines = zip(some.repeat(lines_each).tolist(), labels, verdicts, strict=True)
                file.writelines(b"%s,verification,/m/%05x,%d\n" % line for line in lines)
    with h5py.File(folder / "features.h5", "w") as file:
        file["ids"] = ids
        file["features"] = rng.random((len(ids), dim), np.float32).astype(np.float16)


def test_importing_open_images(tmp_path, figure):
    pictures = {"train": 9_000_000, "validation": 40_000, "test": 125_436}
    write_open_images(tmp_path, pictures, lines_each=3, seen=7186, unseen=400, dim=64)
    sources = ["--features", tmp_path / "features.h5", "--embeddings", tmp_path / "words.txt"]
    out = tmp_path / "open-images.h5"
    seconds, peak = measured_command(
        "data", "import", "open-images", tmp_path, *sources, "--out", out
    )
    figure(
        f"{seconds:.0f} s and {peak / GB:.1f} GB, for a file of {out.stat().st_size / GB:.1f} GB"
    )
    with h5py.File(out) as file:
        assert len(file["ids"]) == sum(pictures.values())
    assert peak < 16 * GB


def write_breakfast(folder, clips=1712, steps=2160, dim=2048):
    """The clips are hard links to 16 arrays, so their 30 GB take little of the disk."""
    rng, actions = np.random.default_rng(0), [f"action{number}" for number in range(47)]
    pd.DataFrame(rng.random((len(actions), 50)), actions).to_csv(
        folder / "words.txt", sep=" ", header=False
    )
    for part in ("groundTruth", "features"):
        (folder / part).mkdir()
    arrays = [folder / f"{number}.npy" for number in range(16)]
    for number, path in enumerate(arrays):
        np.save(path, rng.random((dim, steps - 8 + number), np.float32))
    for number in range(clips):
        clip = f"P{3 + number % 52:02}_clip{number}"
        (folder / "groundTruth" / f"{clip}.txt").write_text("\n".join(rng.choice(actions, 5)))
        (folder / "features" / f"{clip}.npy").hardlink_to(arrays[number % len(arrays)])


def test_importing_breakfast(tmp_path, figure):
    write_breakfast(tmp_path)
    size = sum(path.stat().st_size for path in (tmp_path / "features").iterdir())
    out = tmp_path / "breakfast.h5"
    seconds, peak = measured_command(
        "data",
        "import",
        "breakfast",
        tmp_path,
        "--embeddings",
        tmp_path / "words.txt",
        "--out",
        out,
    )
    figure(f"{seconds:.0f} s and {peak / GB:.2f} GB, for {size / GB:.1f} GB of features")
    assert len(zsbench.load_dataset(out)) == 1712
    assert peak < GB


def write_nus_wide(path, train=161_789, test=107_859, seen=925, unseen=81, dim=1024):
    """A picture's features are a noisy mixture of its six tags' vectors."""
    rng, count, labels = np.random.default_rng(0), train + test, seen + unseen
    words = rng.standard_normal((labels, 300), np.float32)
    columns = rng.integers(labels, size=(count, 6))
    meanings = zsbench.unit_length(words @ rng.standard_normal((300, dim), np.float32))
    features = 0.4 * rng.standard_normal((count, dim), np.float32)
    for own in columns.T:
        features += meanings[own]
    names, rows = [f"tag{number}" for number in range(labels)], np.arange(count).repeat(6)
    dataset = zsbench.Dataset(
        features=features.astype(np.float16),
        targets=zsbench.SparseTargets.of_cells(rows, columns.ravel(), 1, (count, labels)),
        labels=names,
        partition=["train"] * train + ["test"] * test,
        published_unseen=names[seen:],
        embeddings={"words": words},
        synthetic=True,
    )
    zsbench.save_dataset(dataset, path)
    return path


def test_the_networks_of_the_nus_wide_study(tmp_path, figure):
    dataset = write_nus_wide(tmp_path / "data.h5")
    choices = ["-m", "fast0tag", "-m", "sdl", "--jobs", 2, "--threads", 1, "--out", tmp_path]
    seconds, peak = measured("nus-wide", "-d", dataset, *choices)
    figure(f"{seconds:.0f} s for both side by side, and {peak / GB:.1f} GB with the larger run")
    results = zsbench.load_results(tmp_path)
    for outcome in results.outcomes:
        curve = results.store.read_info(outcome.key).curve
        best = np.argmax([point["val_i_map"] for point in curve]) + 1
        figure(f"{outcome.name}: {outcome.seconds:.0f} s, {len(curve)} epochs, the best {best}")
    assert [outcome.status for outcome in results.outcomes] == ["done", "done"]
    assert peak < 8 * GB
