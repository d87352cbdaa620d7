"""The device file's JSON Schema, for editors. It describes the usual spelling; the reader accepts a few more."""

from typing import Any

import msgspec

from hexrig.config.model import BUILT_IN_DEVICES, DeviceFile
from hexrig.config.reading import NAME_PATTERN
from hexrig.model.power import MODES

_WORDS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
# Settings that are typed in another form than they are stored in.
_AS_TYPED: dict[str, dict[str, Any]] = {
    "hvx": {"anyOf": [{"type": "string", "pattern": "^v[6-9][0-9]$"}, {"type": "integer", "minimum": 62}]},
    "power": {"anyOf": [{"enum": [*MODES, *map(str.upper, MODES)]}, {"$ref": "#/$defs/Vote"}]},
    "adb": {"anyOf": [{"$ref": "#/$defs/AdbConfig"}, {"type": "null"}]},
    "serial": {"type": ["string", "number"]},
    "linker": _WORDS,
    "sign": _WORDS,
    "dsp_library_path": _WORDS,
}


def json_schema() -> dict[str, Any]:
    """Make the JSON Schema of the device file from the types that describe it."""
    definitions = msgspec.json.schema(DeviceFile)["$defs"]
    for definition in definitions.values():
        definition["properties"] = {name: _setting(name, value) for name, value in definition["properties"].items()}
    definitions["DeviceConfig"]["not"] = {"required": ["ssh", "adb"]}
    definitions["AdbConfig"]["not"] = {"required": ["serial", "address"]}
    definitions["Vote"]["minProperties"] = 1
    root = definitions.pop("DeviceFile")
    names = {"pattern": f"^{NAME_PATTERN}$", "not": {"enum": list(BUILT_IN_DEVICES)}}
    root["properties"]["devices"]["propertyNames"] = names
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _setting(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    # An optional setting is left out, never written as null.
    setting: dict[str, Any] = stored["anyOf"][0] if stored.get("default", "") is None else stored
    if name in _AS_TYPED:
        return {key: setting[key] for key in ("description", "default") if key in setting} | _AS_TYPED[name]
    return setting
