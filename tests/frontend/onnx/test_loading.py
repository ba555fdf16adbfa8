import numpy as np
import onnx
import pytest

from tests.frontend.onnx.oracle import normal, parse, runner
from tests.frontend.test_files import LFS_POINTER
from wasmc.base.errors import ModelError, UnsupportedError
from wasmc.frontend.onnx import load_onnx, read_onnx

WEIGHTS = normal(8, 8)
TEXT = """g (bool c, float[8] x) => (float[8] y) {
    y = If(c) <
        then_branch = a () => (float[8] r) {
            k = Constant <value = float[1] {0}> () p = MatMul(x, w) r = Mul(p, k) },
        else_branch = b () => (float[8] r) { r = Neg(x) }>
}"""


def saved(folder, location="weights.bin"):
    """A model with an initializer and a constant in a branch, both external."""
    model = parse(TEXT, w=WEIGHTS)
    factor = model.graph.node[0].attribute[0].g.node[0].attribute[0].t
    factor.CopyFrom(onnx.numpy_helper.from_array(np.float32([3]), "k"))
    folder.mkdir(parents=True, exist_ok=True)
    options = {"location": "weights.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, **options)
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_loads(path):
    y = runner(load_onnx(path), compiled=False)({"c": np.array(True), "x": normal(8)})["y"]
    np.testing.assert_allclose(y, normal(8) @ WEIGHTS * 3, rtol=1e-5)


def test_external_data(tmp_path, monkeypatch):
    assert_loads(saved(tmp_path / "a"))
    (tmp_path / "link.onnx").symlink_to(tmp_path / "a" / "model.onnx")
    assert_loads(tmp_path / "link.onnx")
    monkeypatch.chdir(tmp_path / "a")
    assert_loads("model.onnx")


def test_external_data_in_the_hugging_face_cache(tmp_path):
    repository = tmp_path / "models--someone--model"
    path = saved(repository / "snapshots" / "0123" / "onnx")
    (repository / "blobs").mkdir()
    for blob, file in enumerate(list(path.parent.iterdir())):
        file.rename(repository / "blobs" / str(blob))
        file.symlink_to(f"../../../blobs/{blob}")
    assert_loads(path)


@pytest.mark.parametrize(
    "location", ["../other.bin", "sub/../../other.bin", "..\\other.bin", "link", "{}/other.bin"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "other.bin").write_bytes(bytes(9000))
    path = saved(tmp_path / "model", location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "other.bin")
    with pytest.raises(ModelError, match=r"model\.onnx: .*outside the model's folder"):
        load_onnx(path)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "is missing"), (bytes(100), "cut short"), (LFS_POINTER, "Git LFS pointer")]
)
def test_external_data_that_is_not_there(tmp_path, content, cause):
    path = saved(tmp_path)
    (tmp_path / "weights.bin").unlink()
    if content:
        (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(ModelError, match=rf"model\.onnx: .*weights\.bin.*{cause}"):
        load_onnx(path)


def test_a_model_whose_external_data_was_not_loaded(tmp_path):
    with pytest.raises(ModelError, match="Give the model's path"):
        read_onnx(onnx.load(saved(tmp_path), load_external_data=False))


def test_weights_past_32_bit_memory_are_refused_before_they_are_read(tmp_path):
    model = onnx.load(path := saved(tmp_path, "absent.bin"), load_external_data=False)
    model.graph.initializer[0].dims[:] = [40_000, 40_000]
    path.write_bytes(model.SerializeToString())
    with pytest.raises(UnsupportedError, match=r"model\.onnx: .*6\.0 GiB.*32-bit"):
        load_onnx(path)


def test_a_download_that_is_cut_anywhere(tmp_path):
    whole = parse("g (float[8] x) => (float[8] y) { y = MatMul(x, w) }", w=WEIGHTS)
    del whole.opset_import[1:]
    content = whole.SerializeToString()
    for length in range(1, len(content)):
        (tmp_path / "model.onnx").write_bytes(content[:length])
        with pytest.raises(ModelError, match=r"model\.onnx: the file is cut short"):
            load_onnx(tmp_path / "model.onnx")
