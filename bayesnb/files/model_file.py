"""Models as netCDF files. ``docs/model-files.md`` describes the format.

A model is a tree of frozen dataclasses. Its arrays become variables, and the rest becomes one JSON document that
refers to them. Only the classes marked ``saved`` are ever built from a file, and nothing in it is executed.

The netCDF data are followed by the SHA-256 checksum of every byte before it, which other programs ignore. It is
verified before anything is parsed, because HDF5 reads most damaged files without complaint, and can hang on the rest.
"""

import datetime
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from os import PathLike
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from bayesnb import __version__
from bayesnb.core.errors import InputError
from bayesnb.core.records import BY_KIND, BY_TAG, Stored
from bayesnb.core.text import storable
from bayesnb.files.outputs import atomic, expanded

FORMAT = 5
_FIRST_WITH_CHECKSUM = 3  # The format.
_CHECKSUM_PREFIX = b"\nbayesnb sha256 "
_TRAILER = len(_CHECKSUM_PREFIX) + 64  # Bytes after the netCDF data: the prefix, and the checksum in hexadecimal.

# The types of label that JSON lacks, by tag: the type, a function from a value to its parts, and that one's inverse.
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


def write(path: str | PathLike[str], contents: Contents, groups: Mapping[str, xr.Dataset]) -> None:
    """Save a model, with ``groups`` for other programs to read. An old file is replaced only by a complete new one."""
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
        file.write(_trailer(content))


def _trailer(content: bytes | memoryview) -> bytes:
    return _CHECKSUM_PREFIX + hashlib.sha256(content).hexdigest().encode()


def _storable(group: xr.Dataset) -> xr.Dataset:
    """The group, with the characters that netCDF cannot hold escaped. The JSON document keeps the true names."""
    texts = {name: axis for name, axis in group.coords.items() if axis.dtype.kind in "OU" and axis.ndim == 1}
    attributes = {name: value for name, value in group.attrs.items() if not isinstance(value, str) or value}
    group = group.drop_attrs(deep=False).assign_attrs(attributes)  # h5netcdf 1.7 cannot write an empty string.
    return group.assign_coords(
        {name: (axis.dims, np.array([storable(str(x)) for x in axis.values], object)) for name, axis in texts.items()}
    )


@contextmanager
def refusing_damage(path: str | PathLike[str]) -> Iterator[None]:
    """Report a failure to build a model from a file as damage. Without a checksum, damage can raise any exception."""
    try:
        yield
    except (InputError, MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        raise InputError(
            f"{path} is truncated or damaged, or another program has changed it; copy it again, or fit the model again."
        ) from error


def read(path: str | PathLike[str], tokenizer: Any, upgraded: Callable[[int, Stored], tuple[str, Stored]]) -> Contents:
    """The contents of a model file. Call it within ``refusing_damage``.

    ``tokenizer`` replaces the function that the model was fitted with, if any. ``upgraded`` takes a format and a
    record of that format, and returns the record's tag and fields in today's.
    """
    root, is_verified = _opened(path)
    with root:
        if "bayesnb_format" not in root.attrs:
            raise InputError(
                f"{path} is a netCDF file but not a bayesnb model; pass one that `bayesnb fit` or `save` wrote."
            )
        # HDF5 checksums its own metadata, except for the heap that holds text, on which it can loop for ever. So text
        # attributes are read only from a verified file. h5netcdf 1.7 writes them as bytes.
        texts = {name: np.asarray(value, str).item() for name, value in root.attrs.items()} if is_verified else {}
        if (format := root.attrs["bayesnb_format"].item()) > FORMAT:
            raise InputError(
                f"{path} has format {format}, from bayesnb {texts.get('bayesnb_version', 'of a later version')}, and "
                f"this version reads up to format {FORMAT}; upgrade bayesnb to open it."
            )
        if format >= _FIRST_WITH_CHECKSUM and not is_verified:
            raise ValueError("The checksum is missing.")
        variable = cache(lambda name: root[name][...])  # An array that several records share is read once.

        def decode(node: Any) -> Any:
            match node:
                case list():
                    return tuple(map(decode, node))
                case {"variable": name, "dtype": dtype, "shape": shape}:
                    return variable(name).astype(dtype, copy=False).reshape(shape)
                case {"values": values, "dtype": dtype, "shape": shape}:
                    return np.fromiter(decode(values), dtype).reshape(shape)
                case {"label": tag, "parts": parts}:
                    return _LABELS[tag][2](*decode(parts))
                case {"list": items}:
                    return list(decode(items))
                case {"mapping": pairs}:
                    return dict(decode(pairs))
                case {"tokenizer": _} if tokenizer is None:
                    raise InputError(
                        "This model was fitted with a tokenizer function, which a file cannot hold; open it in Python "
                        "with load(path, tokenizer=that_function)."
                    )
                case {"tokenizer": _}:
                    return tokenizer
                case dict():
                    fields = decoded(node.pop("fields"))
                    tag, fields = upgraded(format, decoded(node) | {"fields": fields})
                    if tag not in BY_TAG and is_verified:
                        raise InputError(
                            f"{path} holds a {tag!r}, which is not one of bayesnb's. Import its class first."
                        )
                    return BY_TAG[tag].kind(**BY_TAG[tag].unpack(fields))
            return node

        def decoded(nodes: Stored) -> Stored:
            return {name: decode(node) for name, node in nodes.items()}

        document = decoded(json.loads(variable("model/document").tobytes()))
        implied = "BayesianClassifier" if "prior" in document["settings"] else "PlugInClassifier"
        return Contents(texts.get("classifier", implied), document["settings"], document["training"])


def _opened(path: str | PathLike[str]) -> tuple[h5py.File, bool]:
    """A copy of the file in memory, and whether it has a checksum. A wrong checksum raises ``ValueError``.

    HDF5 is never given a Python file object. After failing to open one it keeps a reference, and calls into Python to
    release that once the interpreter has shut down, which crashes the process.
    """
    try:
        with expanded(path).open("rb") as file:
            if not file.peek().startswith(b"\x89HDF"):
                raise InputError(f"{path} is not a bayesnb model file; pass one that `bayesnb fit` or `save` wrote.")
            content = file.read()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}. Check its path.") from None
    has_checksum = content[-_TRAILER:].startswith(_CHECKSUM_PREFIX)
    if has_checksum and not content.endswith(_trailer(memoryview(content)[:-_TRAILER])):
        raise ValueError("The checksum differs.")
    return h5py.File(h5py.h5f.open_file_image(content)), has_checksum


class _Writer:
    """Encodes values as JSON, and collects their numeric arrays as netCDF variables named for their ``place``."""

    def __init__(self, posterior: Mapping[Any, xr.DataArray]) -> None:
        self.posterior = posterior
        self.variables: dict[str, xr.Variable] = {}
        self.stored: dict[int, tuple[Any, str]] = {}  # By id. Each array is kept, so that its id is not used again.

    def encode(self, value: Any, place: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value, place) | {"dtype": value.dtype.str, "shape": value.shape}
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

    def _array(self, array: np.ndarray, place: str) -> Stored:
        if array.dtype.kind not in "biuf" or not array.size:
            items = array.astype(np.int64) if array.dtype.kind in "mM" else array
            return {"values": self.encode(tuple(items.ravel().tolist()), place)}
        if id(array) not in self.stored:
            self.stored[id(array)] = array, self._published(array) or self._add(array, place)
        return {"variable": self.stored[id(array)][1]}

    def _published(self, array: np.ndarray) -> str | None:
        """The variable of the posterior group that is this same array, if any, so that draws are written only once."""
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
