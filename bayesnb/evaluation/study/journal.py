"""The scores of finished fits, by a hash of all that went into them. In a folder they outlast a run that is stopped."""

import json
import pickle
from contextlib import suppress
from os import PathLike
from typing import Any

import joblib

from bayesnb.core.errors import InputError
from bayesnb.evaluation.verdict.provenance import versions
from bayesnb.files.outputs import check_writable, make_folder

FILE = "fits.jsonl"

Record = dict[str, Any]  # One classifier's scores on one split.


class Journal(dict[str, list[Record]]):
    """The file has a line for each fit, and only ever grows. A line that a kill cut short is fitted again."""

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        super().__init__()
        self._path = None if folder is None else make_folder(folder) / FILE
        self._keys = 0
        if self._path is not None:
            check_writable(self._path)
            self._path.touch()
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    self.update(json.loads(line))

    def key(self, *parts: Any) -> str:
        """Of these parts, under the installed versions. With no folder, any new key will do."""
        if self._path is None:
            self._keys += 1
            return str(self._keys)
        try:
            return str(joblib.hash((versions(), parts)))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                "With a folder, every classifier and setting must be picklable, so that a later run can recognise it. "
                "Define functions at the top of a module and not as lambdas, or leave folder out."
            ) from error

    def add(self, key: str, records: list[Record]) -> None:
        self[key] = records
        if self._path is not None:
            with self._path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps({key: records}))  # First the break, which ends any line cut short.
