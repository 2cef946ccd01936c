"""`Embed` on the paths of images."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from warm_snorkel import Embed, WarmError, WARMLabelModel

pytestmark = pytest.mark.slow

GREYS = np.random.default_rng(0).integers(20, 200, (24, 32), np.uint8)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARM_CACHE", str(tmp_path / "store"))


def small_classifier(folder, seed=0):
    """Saved without a pooler, as ViT's classifiers are."""
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = ViTConfig(image_size=16, patch_size=4, initializer_range=0.3, **sizes)
        ViTForImageClassification(config).save_pretrained(folder)
    ViTImageProcessor(size=16).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def embed(tmp_path_factory):
    return Embed("photo", small_classifier(tmp_path_factory.mktemp("vision")))


def stripes(tmp_path, n):
    """Upright for class 0, and level for class 1."""
    rng, gold = np.random.default_rng(0), np.arange(n) % 2
    paths = [tmp_path / f"my photos {row}.png" for row in range(n)]
    for path, is_level in zip(paths, gold, strict=True):
        lines = np.tile(np.arange(48) // rng.integers(3, 8) % 2, (48, 1))
        Image.fromarray(
            (lines.T if is_level else lines).astype(np.uint8)[..., None] * rng.integers(90, 255, 3, np.uint8)
        ).save(path)
    return pd.DataFrame({"photo": list(map(str, paths))}), gold


def test_a_pretrained_model_teaches_from_the_pictures(tmp_path):
    df, gold = stripes(tmp_path, 16)
    model = WARMLabelModel(features=[Embed("photo", "facebook/dinov2-small")], verbose=False)
    model.fit(df, progress_bar=False)
    model.teach(dict(enumerate(gold[:8])))
    assert (model.predict(df) == gold).all()


def test_one_picture_has_one_vector_however_it_is_saved(embed):
    plain, turned = Image.fromarray(GREYS), Image.Exif()
    turned[0x0112] = 6
    plain.save("plain.png")
    plain.rotate(90, expand=True).save("turned.png", exif=turned)
    for mode in ("RGB", "RGBA", "LA", "P", "CMYK"):
        plain.convert(mode).save(f"{mode}.tiff")
    Image.fromarray(GREYS.astype(np.uint16) * 257).save("16.png")
    Image.fromarray(np.round(GREYS / 255 * 4_095).astype(np.uint16)).save("12.png")
    Image.fromarray(GREYS.astype(np.float32) / 255).save("float.tiff")
    names = [
        "turned.png",
        "16.png",
        "12.png",
        "float.tiff",
        "RGB.tiff",
        "RGBA.tiff",
        "LA.tiff",
        "P.tiff",
        "CMYK.tiff",
    ]
    vectors = embed.vectors(pd.Series(["plain.png", *names, plain, None, " "]))
    assert abs(vectors[:-2] - vectors[0]).max() < 1e-4 and np.isnan(vectors[-2:]).all()
    assert embed.reads_images and not embed.reads_names


def test_a_changed_file_is_embedded_again_and_a_bad_one_is_named(embed, tmp_path):
    paths = stripes(tmp_path, 9)[0].photo
    before = embed.vectors(paths)
    Image.fromarray(GREYS).save(paths[4])
    assert np.flatnonzero((embed.vectors(paths) != before).any(axis=1)).tolist() == [4]
    (broken := tmp_path / "my photos 4.png").write_bytes(broken.read_bytes()[:200])
    with pytest.raises(WarmError, match=r"my photos 4\.png.*truncated"):
        embed.vectors(paths)
    broken.unlink()
    with pytest.raises(WarmError, match=r"my photos 4\.png.*No such file"):
        embed.vectors(paths)


def test_a_saved_model_takes_the_same_vision_model_and_no_other(tmp_path):
    df, gold = stripes(tmp_path, 12)
    model = WARMLabelModel(features=[Embed("photo", small_classifier(tmp_path / "vision"))], verbose=False)
    model.fit(df)
    model.teach(dict(enumerate(gold[:6])))
    model.save("model.json")
    (later := WARMLabelModel()).load("model.json")
    small_classifier(tmp_path / "vision")
    np.testing.assert_allclose(later.predict_proba(df), model.predict_proba(df), atol=1e-4)
    small_classifier(tmp_path / "vision", seed=1)
    with pytest.raises(WarmError, match="is not the embedding"):
        later.predict_proba(df)


def test_the_wrong_kind_of_model_is_an_error(embed, tmp_path):
    paths = stripes(tmp_path, 2)[0].photo
    with pytest.raises(WarmError, match="Name a vision model"):
        Embed("photo").vectors(paths)
    with pytest.raises(WarmError, match="takes no prefix"):
        Embed("photo", embed.model, prefix="query: ").vectors(paths)


def test_the_words_of_a_path_teach_nothing(embed, tmp_path):
    df, gold = stripes(tmp_path, 12)
    paths = [f"a {('cat', 'dog')[answer]} photo {row}.png" for row, answer in enumerate(gold)]
    for old, new in zip(df.photo, paths, strict=True):
        (tmp_path / old).rename(new)
    model = WARMLabelModel(features=[embed], verbose=False)
    model.fit(pd.DataFrame({"photo": paths}))
    model.teach(dict(enumerate(gold[:8])))
    new = pd.DataFrame({"photo": ["a cat photo.png", "a dog photo.png"]})
    for path in new.photo:
        Image.fromarray(GREYS).save(path)
    np.testing.assert_allclose(*model.predict_proba(new), atol=1e-5)
