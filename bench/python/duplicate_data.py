"""Perceptual hashes and molecular fingerprints, computed once and kept in `data.CACHE`."""

import gzip
import zipfile

import numpy as np

import data

_SIDE = 1024  # Pictures are shrunk to this before they are cropped.


def _cached(name, compute):
    path = data.CACHE / f"{name}.npy"
    if not path.exists():
        data.CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def _crop_hashes(picture, count, hash_size, random):
    """pHash, as in imagehash, of random crops: the low cosine terms, against their median."""
    size = 4 * hash_size
    cosines = np.cos(np.pi * np.outer(np.arange(hash_size), np.arange(size) + 0.5) / size)
    # A crop is a range of rows and a range of columns, so each has a matrix that shrinks and
    # transforms it, and every pair of them gives a hash.
    n_ranges = int(np.ceil(np.sqrt(count)))

    def transforms(length):
        widths = random.uniform(length / 16, length / 2, (n_ranges, 1))
        starts = random.random((n_ranges, 1)) * (length - widths)
        edges = starts + widths * np.linspace(0, 1, size + 1)
        covered = np.clip(edges[:, :, None] - np.arange(length), 0, 1)
        return (cosines @ np.diff(covered, axis=1)).reshape(-1, length)

    terms = transforms(picture.shape[0]) @ picture @ transforms(picture.shape[1]).T
    terms = terms.reshape(n_ranges, hash_size, n_ranges, hash_size).swapaxes(1, 2)
    terms = terms.reshape(n_ranges**2, -1).astype(np.float32)
    medians = np.sort(terms, axis=1)[:, terms.shape[1] // 2 - 1, None]
    return np.packbits(terms > medians, axis=1).view(np.uint64)


def perceptual_hashes(count, n_bits):
    """Hashes of 64 or 256 bits, of overlapping crops of Debian's wallpapers, in random order."""

    def compute():
        from PIL import Image

        random, parts = np.random.default_rng(0), []
        found = data._WALLPAPERS.rglob("*")
        paths = sorted({path.resolve() for path in found if path.suffix in (".jpg", ".png")})
        for path in paths:
            with Image.open(path) as image:
                image.draft("L", (_SIDE, _SIDE))
                picture = np.asarray(image.convert("L").resize((_SIDE, _SIDE)), float)
            parts.append(_crop_hashes(picture, count / len(paths), int(n_bits**0.5), random))
        hashes = np.vstack(parts)
        return hashes[random.permutation(len(hashes))[:count]]

    return _cached(f"phash-{n_bits}-{count}", compute)


def moses_smiles(count):
    """The first molecules of MOSES's training set, whose wheel holds them."""
    wheel = next(data.CACHE.glob("molsets-*.whl"), None)
    if wheel is None:
        raise SystemExit(f"run: pip download --no-deps molsets==0.3.1 -d {data.CACHE}")
    with zipfile.ZipFile(wheel) as files:
        table = gzip.decompress(files.read("moses/dataset/data/train.csv.gz"))
    return table.decode().split()[1 : count + 1]


def moses_fingerprints(count):
    """Their Morgan fingerprints, of radius 2 and 2,048 bits, as packed codes."""

    def compute():
        from rdkit import Chem, DataStructs
        from rdkit.Chem import rdFingerprintGenerator

        morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
        prints = (morgan.GetFingerprint(Chem.MolFromSmiles(text)) for text in moses_smiles(count))
        packed = b"".join(map(DataStructs.BitVectToBinaryText, prints))
        return np.frombuffer(packed, np.uint64).reshape(count, -1)

    return _cached(f"moses-{count}", compute)
