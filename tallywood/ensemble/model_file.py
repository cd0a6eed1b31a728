"""The model file: arrays and a JSON manifest in one safetensors file. Reading it runs none of its content.

A trained part is a frozen dataclass. Its annotations say what each field may hold, and KINDS says
which parts may appear at all.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, Protocol, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError

from tallywood.engine.binning import Bins
from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.intervals import Intervals
from tallywood.ensemble.members.base import Hardened
from tallywood.ensemble.members.linear import Linear, ModelTrees
from tallywood.ensemble.members.online import Memory, OnlineTrees
from tallywood.ensemble.members.rotated import Axes, Rotated, Rotation
from tallywood.ensemble.members.submodels import Stack, Submodels
from tallywood.ensemble.members.trees import Trees
from tallywood.ensemble.scaling import Design, UnitSpace
from tallywood.ensemble.voting.competence import Competence, LeafNeighbours, PointNeighbours
from tallywood.ensemble.voting.locality import Locality
from tallywood.errors import InvalidInput
from tallywood.features.categories import CategoryMeans
from tallywood.features.text import TextScores
from tallywood.tables.encoding.schema import Schema

FORMAT_VERSION = 2
MAX_DEPTH = 16


class Kind(NamedTuple):
    """How a class is stored. Files outlive the code's names, so a stored name never changes."""

    name: str
    ranks: Mapping[str, int] = {}
    """Of those of its arrays that are not flat."""
    stored_as: Mapping[str, str] = {}
    """For a field that has been renamed, the name that files know it by."""


ROOT = Kind("Model")
KINDS: dict[type, Kind] = {
    Schema: Kind("Schema"),
    CategoryMeans: Kind("CategoryMeans", {"table": 2}),
    TextScores: Kind("TextScores", {"table": 2}),
    Ensemble: Kind("Ensemble", stored_as={"competence": "skill"}),
    Trees: Kind("Trees", {"values": 2}),
    Bins: Kind("Bins"),
    Locality: Kind("Locality", {"centroids": 2}),
    UnitSpace: Kind("UnitSpace"),
    Intervals: Kind("Intervals"),
    Hardened: Kind("Hardened"),
    Design: Kind("Design"),
    Linear: Kind("Linear", {"slopes": 3, "intercepts": 2}),
    ModelTrees: Kind("ModelTrees", {"slopes": 2}),
    Axes: Kind("Axes", {"columns": 2, "loadings": 2}),
    Rotation: Kind("Turn"),
    Rotated: Kind("Rotated", stored_as={"rotations": "turns"}),
    Submodels: Kind("Panel"),
    Stack: Kind("Stack"),
    OnlineTrees: Kind("OnlineTrees", {"values": 2}),
    Memory: Kind("Memory", {"tried_features": 2, "tried_tests": 2, "met_missing": 2, "weights": 2, "sums": 2}),
    Competence: Kind("Skill", {"trust": 2}),
    LeafNeighbours: Kind("LeafNeighbours", {"merits": 2, "unseen": 2, "leaves": 2}),
    PointNeighbours: Kind("PointNeighbours", {"merits": 2, "unseen": 2, "points": 2}),
}
"""The parts that a file may hold."""

Arrays = dict[str, np.ndarray]


class Checkable(Protocol):
    def check(self) -> None: ...


Root = TypeVar("Root", bound=Checkable)


class _Manifest(msgspec.Struct):
    format_version: int
    model: Any = None


class _Part(msgspec.Struct, forbid_unknown_fields=True):
    kind: str
    fields: dict[str, Any]


class _Field(NamedTuple):
    name: str
    hint: Any
    rank: int


def write(root: object) -> bytes:
    arrays: Arrays = {}
    manifest = msgspec.json.encode(_Manifest(FORMAT_VERSION, _describe(root, "model", arrays)))
    arrays["manifest"] = np.frombuffer(manifest, np.uint8)
    return safetensors.numpy.save(arrays | {"checksum": checksum(arrays)})


def read(content: bytes, kind: type[Root]) -> Root:
    try:
        arrays = safetensors.numpy.load(content)
        manifest = msgspec.json.decode(_take(arrays, "manifest").tobytes(), type=_Manifest)
        if manifest.format_version > FORMAT_VERSION:
            raise InvalidInput(
                f"The model file has format {manifest.format_version}, and this Tallywood reads up to "
                f"{FORMAT_VERSION}. Upgrade Tallywood to load it.",
                "newer_model_file",
            )
        if not np.array_equal(_take(arrays, "checksum"), checksum(arrays)):
            raise ValueError("its checksum does not match")
        if manifest.format_version == 1:
            _upgrade_from_format_1(manifest.model)
        root = _restore_part(manifest.model, [kind], arrays, depth=0)
        root.check()
    except (SafetensorError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        if isinstance(error, InvalidInput) and error.code == "newer_model_file":
            raise
        raise InvalidInput(
            f"This is not a Tallywood model file, or it is damaged ({str(error)[:200]}). "
            "Download or save the model again.",
            "invalid_model_file",
        ) from error
    return root


def _upgrade_from_format_1(model: Any) -> None:
    """Its schema had no arrays, and was plain JSON."""
    model["fields"]["schema"] = {"kind": "Schema", "fields": model["fields"]["schema"]}


def checksum(arrays: Arrays) -> np.ndarray:
    """SHA-256 of every other array's name, type, shape and bytes."""
    digest = hashlib.sha256()
    for name in sorted(arrays.keys() - {"checksum"}):
        digest.update(f"{name} {arrays[name].dtype.str} {list(arrays[name].shape)}\n".encode())
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def array_bytes(root: object) -> int:
    arrays: Arrays = {}
    _describe(root, "model", arrays)
    return sum(array.nbytes for array in arrays.values())


def _describe(value: Any, name: str, arrays: Arrays) -> Any:
    """The value as the manifest holds it. Its arrays go into `arrays`, named by their place."""
    if isinstance(value, np.ndarray):
        arrays[name] = np.ascontiguousarray(value)
        return name
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, tuple | list):
        return [_describe(item, f"{name}.{place}", arrays) for place, item in enumerate(value)]
    if is_dataclass(value):
        cls: type = type(value)
        stored = _stored_fields(cls).items()
        held = {key: _describe(getattr(value, field.name), f"{name}.{key}", arrays) for key, field in stored}
        return _Part(KINDS.get(cls, ROOT).name, held)
    return value


@cache
def _stored_fields(cls: Any) -> dict[str, _Field]:
    """By their names in the file."""
    hints, kind = get_type_hints(cls), KINDS.get(cls, ROOT)
    names = [field.name for field in fields(cls) if field.init]
    return {kind.stored_as.get(name, name): _Field(name, hints[name], kind.ranks.get(name, 1)) for name in names}


def _restore_part(described: Any, allowed: list[type], arrays: Arrays, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"its parts are nested over {MAX_DEPTH} deep")
    part = msgspec.convert(described, _Part)
    cls = next((cls for cls in allowed if KINDS.get(cls, ROOT).name == part.kind), None)
    if cls is None:
        raise ValueError(f'a part of kind "{part.kind}" is unknown or out of place')
    stored, restored = _stored_fields(cls), {}
    for key, held in part.fields.items():
        if key not in stored:
            raise ValueError(f'{part.kind} has no field "{key}"')
        name, hint, rank = stored[key]
        restored[name] = _restore(held, hint, rank, arrays, depth)
    return cls(**restored)


def _restore(held: Any, hint: Any, rank: int, arrays: Arrays, depth: int) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType) and len(arguments) == 2 and arguments[1] is NoneType:
        return None if held is None else _restore(held, arguments[0], rank, arrays, depth)
    if origin is get_origin(NDArray[Any]):
        # NumPy spells this hint ndarray[shape, dtype[type]] before 2.5, and NDArray[type] since.
        return _restore_array(held, (get_args(arguments[-1]) or arguments)[0], rank, arrays)
    if origin in (tuple, list):
        return origin(_restore(item, arguments[0], rank, arrays, depth) for item in msgspec.convert(held, list))
    if origin is None and issubclass(hint, BaseModel):
        return hint.model_validate(held)
    if origin is None and (allowed := [kind for kind in KINDS if issubclass(kind, hint)]):
        return _restore_part(held, allowed, arrays, depth + 1)
    return msgspec.convert(held, hint)


def _restore_array(name: str, dtype: type, rank: int, arrays: Arrays) -> np.ndarray:
    # Each array is handed out once, so a small file cannot pose as a huge model.
    array = _take(arrays, name)
    del arrays[name]
    if array.dtype != dtype or array.ndim != rank:
        raise ValueError(f"{name} must be {np.dtype(dtype)} of rank {rank}")
    # Numba compiles a kernel anew for an array that is read-only or unaligned.
    return np.require(array, requirements=["C", "A", "W"])


def _take(arrays: Arrays, name: str) -> np.ndarray:
    if name not in arrays:
        raise ValueError(f"it lacks {name}")
    return arrays[name]
