"""Models as netCDF files. ``docs/model-files.md`` describes the format.

A model is a tree of frozen dataclasses. Its arrays become variables, and the rest becomes one JSON document that
refers to them. Only the classes marked ``saved`` are ever built from a file, and nothing in it is executed.

After the netCDF data comes a seal: the SHA-256 of every byte before it, which other programs pass over. It is checked
before anything is parsed, because HDF5 reads most damage without complaint, and can hang on the rest.
"""

import datetime
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from os import PathLike
from typing import IO, Any, Protocol

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from bayesnb import __version__
from bayesnb.core.errors import InputError
from bayesnb.core.records import BY_KIND, BY_TAG, Stored
from bayesnb.core.text import storable
from bayesnb.files.outputs import atomic, expanded

FORMAT = 4
_SEAL = b"\nbayesnb sha256 "
_SEAL_LENGTH = len(_SEAL) + 64

# Labels that JSON lacks, by their tags: the type, the parts of a value, and the value of those parts.
_LABELS: dict[str, tuple[type, Callable[[Any], tuple[Any, ...]], Callable[..., Any]]] = {
    "interval": (pd.Interval, lambda value: (value.left, value.right, value.closed), pd.Interval),
    "period": (pd.Period, lambda value: (str(value), value.freqstr), pd.Period),
    "duration": (datetime.timedelta, lambda value: (str(pd.Timedelta(value)),), pd.Timedelta),
    "time": (datetime.datetime, lambda value: (value.isoformat(),), pd.Timestamp),
    "date": (datetime.date, lambda value: (value.isoformat(),), datetime.date.fromisoformat),
    "decimal": (Decimal, lambda value: (str(value),), Decimal),
    "bytes": (bytes, lambda value: (value.hex(),), bytes.fromhex),
}


@dataclass(frozen=True)
class Contents:
    """The classifier's tag, its settings, and its fitted model."""

    classifier: str
    settings: dict[str, Any]
    model: Any


class Older(Protocol):
    """What reading needs to know of earlier formats."""

    def has_checksum(self, format: int) -> bool: ...

    def upgraded(self, format: int, record: Stored) -> tuple[str, Stored]: ...


def write(path: str | PathLike[str], contents: Contents, groups: Mapping[str, xr.Dataset]) -> None:
    """``groups`` are for other programs to read. An existing file is replaced only by a complete new one."""
    writer, groups = _Writer(groups.get("posterior", {})), {name: _storable(group) for name, group in groups.items()}
    document = {"settings": writer.encode(contents.settings, "settings"), "training": writer.encode(contents.model, "")}
    text = np.frombuffer(json.dumps(document).encode(), dtype=np.uint8)
    groups["model"] = xr.Dataset({"document": ("byte", text), **writer.variables})
    attributes = {"bayesnb_format": FORMAT, "bayesnb_version": __version__, "classifier": contents.classifier}
    groups["/"] = xr.Dataset(attrs=attributes)
    # Built in memory, because HDF5 cannot recover from a full disk and may crash the interpreter as it exits.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.write(_SEAL + hashlib.sha256(content).hexdigest().encode())


def _storable(group: xr.Dataset) -> xr.Dataset:
    """Names as other programs see them. The document keeps the true ones."""
    texts = {name: axis for name, axis in group.coords.items() if axis.dtype.kind in "OU" and axis.ndim == 1}
    attributes = {name: value for name, value in group.attrs.items() if not isinstance(value, str) or value}
    group = group.drop_attrs(deep=False).assign_attrs(attributes)  # h5netcdf 1.7 cannot write an empty string.
    return group.assign_coords(
        {name: (axis.dims, np.array([storable(str(x)) for x in axis.values], object)) for name, axis in texts.items()}
    )


def read(path: str | PathLike[str], tokenizer: Any, older: Older) -> Contents:
    """``tokenizer`` stands for the function, if the model was fitted with one."""
    try:
        file = expanded(path).open("rb")
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}. Check its path.") from None
    with file:
        if file.read(4) != b"\x89HDF":
            raise InputError(f"{path} is not a bayesnb model file; pass one that `bayesnb fit` or `save` wrote.")
        try:
            _require_whole(file, path, older)
            with xr.open_datatree(file, engine="h5netcdf", decode_cf=False, phony_dims="access") as tree:
                document = json.loads(tree["model/document"].to_numpy().tobytes())
                reader = _Reader(tree, tokenizer, older)
                settings, model = reader.decode(document["settings"]), reader.decode(document["training"])
                return Contents(tree.attrs["classifier"], settings, model)
        except InputError:
            raise
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
            raise InputError(
                f"{path} is truncated or damaged, or another program has changed it; copy it again, or fit the model "
                "again."
            ) from error


def _require_whole(file: IO[bytes], path: str | PathLike[str], older: Older) -> None:
    """Refuse what is no model, or too new; raise ``ValueError`` for a seal that is broken or gone."""
    length = file.seek(max(file.seek(0, 2) - _SEAL_LENGTH, 0))
    seal, digest = file.read(), hashlib.sha256()
    if sealed := seal.startswith(_SEAL):
        file.seek(0)
        while piece := file.read(min(length - file.tell(), 1 << 20)):
            digest.update(piece)
        if seal != _SEAL + digest.hexdigest().encode():
            raise ValueError("The checksum differs.")
    with h5py.File(file, "r") as root:
        if "bayesnb_format" not in root.attrs:
            raise InputError(
                f"{path} is a netCDF file but not a bayesnb model; pass one that `bayesnb fit` or `save` wrote."
            )
        if (format := np.asarray(root.attrs["bayesnb_format"]).item()) > FORMAT:
            raise InputError(
                f"{path} has format {format}, from bayesnb {root.attrs.get('bayesnb_version')}, and this version "
                f"reads up to format {FORMAT}; upgrade bayesnb to open it."
            )
    if older.has_checksum(format) and not sealed:
        raise ValueError("The checksum is gone.")
    file.seek(0)


class _Writer:
    """Turns values into JSON, in which every object is one of a few tagged kinds, and collects the arrays."""

    def __init__(self, posterior: Mapping[Any, xr.DataArray]) -> None:
        self.posterior = posterior
        self.variables: dict[str, xr.Variable] = {}
        self.stored: dict[int, tuple[Any, str]] = {}

    def encode(self, value: Any, place: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value, place)
        if isinstance(value, tuple | list):
            items = [self.encode(item, f"{place}.{i}") for i, item in enumerate(value)]
            return items if isinstance(value, tuple) else {"list": items}
        if isinstance(value, Mapping | pd.Series):
            pairs = enumerate(value.items())
            return {"mapping": [[self.encode(k, place), self.encode(v, f"{place}.{i}")] for i, (k, v) in pairs]}
        if record := BY_KIND.get(type(value)):
            parts = {key: self.encode(getattr(value, key), f"{place}.{key}") for key in record.keys}
            return {"record": record.tag, "fields": parts}
        for tag, (kind, parts_of, _) in _LABELS.items():
            if isinstance(value, kind):
                return {"label": tag, "parts": self.encode(parts_of(value), place)}
        if callable(value):
            return {"tokenizer": True}
        raise InputError(
            f"A model file cannot hold {value!r}, of type {type(value).__name__}. Use text, numbers or Booleans as "
            "labels and settings."
        )

    def _array(self, array: np.ndarray, place: str) -> Any:
        if array.dtype.kind in "mM":
            return {"values": array.astype(np.int64).tolist(), "dtype": array.dtype.str, "shape": array.shape}
        if array.dtype.kind not in "biuf" or not array.size:
            values = [self.encode(item, place) for item in array.ravel().tolist()]
            return {"values": values, "dtype": array.dtype.str, "shape": array.shape}
        if id(array) not in self.stored:
            self.stored[id(array)] = array, self._published(array) or self._add(array, place)
        return {"variable": self.stored[id(array)][1], "dtype": array.dtype.str, "shape": array.shape}

    def _published(self, array: np.ndarray) -> str | None:
        """Draws that the posterior group already shows are not written twice."""
        for name, variable in self.posterior.items():
            shown = variable.data
            same_memory = shown.size == array.size and shown.ctypes.data == array.ctypes.data
            if same_memory and shown.flags.c_contiguous and array.flags.c_contiguous:
                return f"posterior/{name}"
        return None

    def _add(self, array: np.ndarray, place: str) -> str:
        name = place.lstrip(".")
        values = array.astype(np.int8) if array.dtype == bool else array
        self.variables[name] = xr.Variable([f"size_{n}_{axis}" for axis, n in enumerate(array.shape)], values)
        return f"model/{name}"


class _Reader:
    def __init__(self, tree: xr.DataTree, tokenizer: Any, older: Older) -> None:
        self.tree, self.tokenizer, self.older = tree, tokenizer, older
        self.format = np.asarray(tree.attrs["bayesnb_format"]).item()
        self.arrays: dict[str, np.ndarray] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        if "variable" in node:
            if (name := node["variable"]) not in self.arrays:
                self.arrays[name] = self.tree[name].to_numpy()
            return self.arrays[name].astype(node["dtype"], copy=False).reshape(node["shape"])
        if "values" in node:
            return np.fromiter(self.decode(node["values"]), node["dtype"]).reshape(node["shape"])
        if "label" in node:
            return _LABELS[node["label"]][2](*self.decode(node["parts"]))
        if "list" in node:
            return list(self.decode(node["list"]))
        if "mapping" in node:
            return dict(self.decode(node["mapping"]))
        if "tokenizer" in node:
            if self.tokenizer is None:
                raise InputError(
                    "This model was fitted with a tokenizer function, which a file cannot hold; open it in Python "
                    "with load(path, tokenizer=that_function)."
                )
            return self.tokenizer
        record = {key: self.decode(value) for key, value in node.items() if key != "fields"}
        record["fields"] = {name: self.decode(value) for name, value in node["fields"].items()}
        tag, fields = self.older.upgraded(self.format, record)
        return BY_TAG[tag].kind(**BY_TAG[tag].unpack(fields))
