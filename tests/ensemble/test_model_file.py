import json
import pickle
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from tallywood.ensemble import model_file
from tallywood.ensemble.members.base import Hardened
from tallywood.ensemble.model import Model
from tallywood.ensemble.paths import readable_tree
from tallywood.errors import InvalidInput
from tests.trained import FOUR_ALGORITHMS, TARGETS, ask, houses, new_rows, trained


def edited(model, edit):
    """The model's file after `edit(manifest, arrays)`, with a checksum that matches."""
    arrays = safetensors.numpy.load(model_file.write(model))
    manifest = json.loads(arrays["manifest"].tobytes())
    edit(manifest, arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"checksum": model_file.checksum(arrays)})


def ensemble_in(manifest):
    return manifest["model"]["fields"]["ensemble"]


@pytest.mark.parametrize("algorithm", FOUR_ALGORITHMS)
@pytest.mark.parametrize("target", TARGETS)
def test_saving_and_loading_change_nothing(target, algorithm, tmp_path):
    model = trained(target, algorithm).model
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    loaded.warm()
    options = {"paths": True, "explain": True, "interval": 0.8 if target == "price" else None}
    assert ask(loaded, new_rows(loaded), **options) == ask(model, new_rows(model), **options)
    assert model_file.write(loaded) == (tmp_path / "model").read_bytes()


def test_loaded_arrays_are_as_the_kernels_were_compiled_for():
    arrays = {}
    ensemble = Model.load(model_file.write(trained("grade").model)).ensemble
    for part in (ensemble, ensemble.members, ensemble.locality):
        arrays |= {name: value for name, value in vars(part).items() if isinstance(value, np.ndarray)}
    assert len(arrays) > 5
    assert [name for name, array in arrays.items() if not array.flags.carray] == []


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1}), safetensors.numpy.save({"weights": np.zeros(3)})]
)
def test_other_files_are_refused(content):
    with pytest.raises(InvalidInput, match="not a Tallywood model file"):
        Model.load(content)


def test_a_cut_or_altered_file_is_refused():
    content = model_file.write(trained("price").model)
    for place in range(0, len(content), len(content) // 200):
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]):
            with pytest.raises(InvalidInput):
                Model.load(damaged)


def test_a_newer_file_asks_for_an_upgrade():
    with pytest.raises(InvalidInput, match="Upgrade") as refusal:
        Model.load(edited(trained("sold").model, lambda manifest, _: manifest.update(format_version=3)))
    assert refusal.value.code == "newer_model_file"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda manifest, _: ensemble_in(manifest).update(kind="Popen"), '"Popen" is unknown'),
        (lambda manifest, _: ensemble_in(manifest).update(kind="Trees"), "out of place"),
        (lambda manifest, _: ensemble_in(manifest)["fields"].update(colour=1), 'no field "colour"'),
        (lambda manifest, _: ensemble_in(manifest)["fields"].update(voting=3), "Expected `str`"),
        (lambda manifest, _: ensemble_in(manifest)["fields"].update(base="model.ensemble.weights"), "lacks"),
        (lambda _, arrays: arrays.update({"model.ensemble.base": np.zeros(3, np.float32)}), "float64 of rank 1"),
        (lambda _, arrays: arrays.update({"model.ensemble.base": np.zeros((3, 1))}), "float64 of rank 1"),
        (lambda _, arrays: arrays.update({"model.ensemble.base": np.zeros(2)}), "damaged"),
    ],
)
def test_a_file_that_breaks_the_format_is_refused_with_the_cause(edit, cause):
    with pytest.raises(InvalidInput, match=cause):
        Model.load(edited(trained("grade").model, edit))


def test_parts_cannot_nest_without_end():
    model = trained("grade").model

    def wrapped(times):
        members = reduce(lambda inner, _: Hardened(inner), range(times), model.ensemble.members)
        return model_file.write(replace(model, ensemble=replace(model.ensemble, members=members)))

    assert isinstance(Model.load(wrapped(2)).ensemble.members.members, Hardened)
    with pytest.raises(InvalidInput, match="nested over 16 deep"):
        Model.load(wrapped(20))


def places_in(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([("grade", "flt"), ("price", "flt"), ("grade", "gradient_boosting")]))
def test_any_edit_is_refused_or_leaves_a_model_that_answers(data, which):
    def edit(manifest, arrays):
        if data.draw(st.booleans()):
            node, key = data.draw(st.sampled_from(list(places_in(manifest))))
            node[key] = data.draw(st.sampled_from([None, -1, 0, 1, 10**12, 0.5, "", "number", [], [0], {}]))
            return
        name = data.draw(st.sampled_from(sorted(name for name in arrays if arrays[name].size and "." in name)))
        if data.draw(st.booleans()):
            arrays[name] = arrays[name][:-1]
        else:
            cells = arrays[name].reshape(-1).view(np.uint8)
            cells[data.draw(st.integers(0, len(cells) - 1))] = data.draw(st.sampled_from([0, 1, 127, 255]))

    try:
        model = Model.load(edited(trained(*which).model, edit))
        matrix = model.schema.encode_rows(houses(5).with_columns(listed=None).to_dicts()).matrix
        predictions = ask(model, matrix, paths=True, explain=True)
    except InvalidInput:
        return
    assert len(predictions) == 5
    assert readable_tree(model, 0)["nodes"]
