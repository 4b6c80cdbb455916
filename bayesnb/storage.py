"""Models as netCDF files. ``docs/model-files.md`` describes the format.

A model is a tree of frozen dataclasses. Its arrays become variables, and the rest becomes one JSON document that
refers to them. Only the classes listed here are ever built from a file, and nothing in it is executed.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesnb import __version__
from bayesnb.base import GenerativeClassifier, Training
from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.closed_form import NormalInverseWishart
from bayesnb.bayesian.marginals import ColumnwiseStudentT
from bayesnb.bayesian.posterior import Posterior
from bayesnb.bayesian.priors import PRIORS
from bayesnb.bayesian.sampled import Sampled
from bayesnb.columns import Layout
from bayesnb.diagnostics import Draws
from bayesnb.errors import InputError
from bayesnb.families.gammas import Gammas
from bayesnb.families.interface import Density, Family, Options, Tokenizer
from bayesnb.families.moments import Moments
from bayesnb.families.rows import Rows
from bayesnb.families.words import Dictionary
from bayesnb.plug_in import Estimate, PlugInClassifier
from bayesnb.summary import Summary
from bayesnb.writing import atomic

FORMAT = 2
_CLASSIFIERS = {kind.__name__: kind for kind in (PlugInClassifier, BayesianClassifier)}


def _descendants(kind: Any) -> list[type]:
    return [kind, *(descendant for child in kind.__subclasses__() for descendant in _descendants(child))]


# The names of these classes and of their fields are the format: renaming one needs a migration.
_RECORDS = {
    kind.__name__: kind
    for kind in (
        *(Training, Layout, Options, Summary, Estimate, Posterior, Sampled, Draws),
        *(NormalInverseWishart, ColumnwiseStudentT, Moments, Rows, Gammas, Dictionary),
        *(*_descendants(Family), *_descendants(Density), *PRIORS.values()),
    )
}

# Fields that a class gained after the first format, with the values that describe a model saved without them.
_ADDED_FIELDS: dict[str, dict[str, Any]] = {"Hierarchical": {"separation": None}}


def save(model: GenerativeClassifier, path: str | PathLike[str]) -> None:
    """Write the model. An existing file is replaced only by a complete new one."""
    fit, training = model._fit, model._training
    training = replace(training, fit=fit, summary=training.summary.map(lambda block: block.without_rows()))
    groups = {}
    if isinstance(model, BayesianClassifier):
        groups = {name: node.to_dataset() for name, node in model.idata_.children.items()}
        if model.covariance == "diagonal" and len(model.continuous_columns_) > 10:  # Identities, and very large.
            groups["posterior"] = groups["posterior"].drop_vars("correlation")

    writer = _Writer(groups.get("posterior", {}))
    settings = model.get_params()
    if not isinstance(settings.get("random_state"), int | np.integer | None):
        settings["random_state"] = None
    document = {"settings": writer.encode(settings, "settings"), "training": writer.encode(training, "")}
    text = np.frombuffer(json.dumps(document).encode(), dtype=np.uint8)
    groups["model"] = xr.Dataset({"document": ("byte", text), **writer.variables})
    classifier = next(name for name, kind in _CLASSIFIERS.items() if isinstance(model, kind))
    groups["/"] = xr.Dataset(attrs={"bayesnb_format": FORMAT, "bayesnb_version": __version__, "classifier": classifier})
    # Built in memory, because HDF5 cannot recover from a full disk and may crash the interpreter as it exits.
    content = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def load(path: str | PathLike[str], *, tokenizer: Tokenizer = None) -> Any:
    """The classifier that ``save`` wrote. If its tokenizer was a function, pass that function again."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115  (closed below, once its own errors are told apart)
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}. Check its path.") from None
    with file:
        if file.read(4) != b"\x89HDF":
            raise InputError(f"{path} is not a bayesnb model file; pass one that `bayesnb fit` or `save` wrote.")
        file.seek(0)
        try:
            with xr.open_datatree(file, engine="h5netcdf", decode_cf=False, phony_dims="access") as tree:
                return _read(tree, path, tokenizer)
        except InputError:
            raise
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
            raise InputError(f"{path} is truncated or damaged; copy it again, or fit the model again.") from error


def _read(tree: xr.DataTree, path: str | PathLike[str], tokenizer: Tokenizer) -> GenerativeClassifier:
    if "bayesnb_format" not in tree.attrs:
        raise InputError(
            f"{path} is a netCDF file but not a bayesnb model; pass one that `bayesnb fit` or `save` wrote."
        )
    if tree.attrs["bayesnb_format"] > FORMAT:
        raise InputError(
            f"{path} has format {tree.attrs['bayesnb_format']}, from bayesnb {tree.attrs.get('bayesnb_version')}, and "
            f"this version reads up to format {FORMAT}; upgrade bayesnb to open it."
        )
    document = json.loads(tree["model/document"].to_numpy().tobytes())
    reader = _Reader(tree, tokenizer)
    model = _CLASSIFIERS[tree.attrs["classifier"]](**reader.decode(document["settings"]))
    model._training = reader.decode(document["training"])
    return model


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
        if is_dataclass(value) and type(value).__name__ in _RECORDS:
            parts = {f.name: self.encode(getattr(value, f.name), f"{place}.{f.name}") for f in fields(value)}
            if isinstance(value, NormalInverseWishart):  # NumPy may draw otherwise in later versions.
                return {"record": type(value).__name__, "fields": parts, "sample": self.encode(value.sample, place)}
            return {"record": type(value).__name__, "fields": parts}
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
    def __init__(self, tree: xr.DataTree, tokenizer: Tokenizer) -> None:
        self.tree, self.tokenizer = tree, tokenizer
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
        stored = {name: self.decode(value) for name, value in node["fields"].items()}
        record = _RECORDS[node["record"]](**_ADDED_FIELDS.get(node["record"], {}) | stored)
        if "sample" in node:
            vars(record)["sample"] = self.decode(node["sample"])
        return record
