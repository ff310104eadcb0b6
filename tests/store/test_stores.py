import json
import shutil

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import dcf
from dcf import store


@pytest.fixture(scope="module")
def model(frame):
    return dcf.MF(l2=5, max_iter=3).fit(frame.astype({"user": str}).replace({"user": {"7": "ann"}}))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.zarr"
    model.save(path)
    return path


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_plain_zarr_reads_a_model(model, saved):
    root = zarr.open_group(saved, mode="r")
    generation = root[root.attrs["dcf"]["generation"]]
    assert np.array_equal(generation["state/users/0/rows"][:], model.user_factors.compute())
    assert "by_row/0/columns" in dict(generation.members(max_depth=None))


def test_only_dcfs_own_output_of_the_same_kind_is_replaced(model, frame, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/thesis.txt").write_text("mine")
    (tmp_path / "file").write_text("mine")
    zarr.create_array(tmp_path / "foreign.zarr", data=np.arange(3))
    dcf.Ratings.read(frame).save(tmp_path / "ratings.zarr")
    model.save(tmp_path / "model.zarr")
    before = files(tmp_path)
    for name in ("folder", "file", "foreign.zarr", "ratings.zarr"):
        with pytest.raises(dcf.StoreError, match="choose another output"):
            model.save(tmp_path / name, overwrite=True)
    with pytest.raises(dcf.StoreError, match="--overwrite"):
        model.save(tmp_path / "model.zarr")
    assert files(tmp_path) == before


def test_overwriting_keeps_users_files_and_one_generation(saved, frame, tmp_path):
    path = shutil.copytree(saved, tmp_path / "model.zarr")
    (path / "notes.txt").write_text("mine")
    loaded = dcf.load(path)
    loaded.save(path, overwrite=True)
    assert sorted(child.name[:5] for child in path.iterdir()) == ["data-", "notes", "zarr."]
    assert loaded.predict(frame).equals(dcf.load(saved).predict(frame))


def test_a_failed_write_leaves_the_old_store_whole(saved, tmp_path):
    def fail(path):
        with store.writing(path, "model", overwrite=True) as record:
            store.write_arrays(*record.part("state"), {"half": np.arange(3)})
            raise KeyboardInterrupt

    path = shutil.copytree(saved, tmp_path / "model.zarr")
    before = files(tmp_path)
    for target in (path, tmp_path / "new.zarr"):
        with pytest.raises(KeyboardInterrupt):
            fail(target)
    assert files(tmp_path) == before


def test_a_later_format_and_a_missing_store_are_named(saved, tmp_path):
    path = shutil.copytree(saved, tmp_path / "model.zarr")
    record = json.loads((path / "zarr.json").read_text())
    record["attributes"]["dcf"]["format"] += 1
    (path / "zarr.json").write_text(json.dumps(record))
    with pytest.raises(dcf.StoreError, match="upgrade dcf"):
        dcf.load(path)
    with pytest.raises(dcf.StoreError, match="does not exist"):
        dcf.load(tmp_path / "mistyped.zarr")
    assert not (tmp_path / "mistyped.zarr").exists()


@given(harm=st.sampled_from(["delete", "cut", "flip"]), where=st.floats(0, 0.999))
def test_damage_gives_the_same_result_or_a_clear_error(saved, model, frame, harm, where):
    expected, noticed = model.predict(frame[:50]), 0
    paths = sorted(path for path in saved.rglob("*") if path.is_file())
    for path in [p for p in paths if {"users", "rows"} & set(p.parts)] + [saved / "zarr.json"]:
        whole = path.read_bytes()
        at = int(where * len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        path.unlink() if harm == "delete" else path.write_bytes(
            whole[:at] if harm == "cut" else flipped
        )
        try:
            assert dcf.load(saved).predict(frame[:50]).equals(expected)
        except dcf.StoreError:
            noticed += 1
        finally:
            path.write_bytes(whole)
    assert noticed >= 4
