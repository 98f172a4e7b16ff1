"""The JSON Schema of a config, for completion in editors. It is built from the options that components declare."""

from typing import Any

from pydantic.json_schema import models_json_schema

from reachlearn import backward, forward
from reachlearn.config import Config
from reachlearn.config.overrides import builtin_systems
from reachlearn.experiment.pairing import Pairing
from reachlearn.oracles import ORACLES
from reachlearn.registry import Registry

_SCALAR = {"type": ["number", "string"]}


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def config_schema() -> dict[str, Any]:
    choices: dict[str, list[Registry]] = {
        "oracle": [ORACLES],
        "selection": [backward.STRATEGIES],
        "estimator": [backward.ESTIMATORS, forward.ESTIMATORS],
    }
    options = {
        key: [(name, registry[name].Options) for registry in registries for name in registry.entries]
        for key, registries in choices.items()
    }
    options["oracle"].append(("pair", Pairing))
    models = dict.fromkeys([Config, *(model for entries in options.values() for _, model in entries)])
    parts = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    root = parts.pop("Config")

    for key, entries in options.items():
        names = {"enum": list(dict.fromkeys(name for name, _ in entries))}
        properties = {name: rule for _, model in entries for name, rule in parts[model.__name__]["properties"].items()}
        mapping = {"type": "object", "properties": {"name": names, **properties}, "additionalProperties": False}
        parts[key], root["properties"][key] = {"anyOf": [names, mapping]}, _reference(key)
    parts["oracle"]["anyOf"].append({"type": "string", "pattern": r"\.py:"})
    parts["OracleChoice"] = _reference("oracle")

    # The short forms, which a section turns into its mapping before it is checked.
    system, built_in = parts["SystemConfig"]["properties"], {"enum": builtin_systems()}
    system["file"] = {"type": "string"}
    system["name"] = {"anyOf": [built_in, {"type": "string"}]}
    system["noise"] = {"anyOf": [system["noise"], _reference("Distribution")]}
    system["inputs"] = {"anyOf": [system["inputs"], {"type": "array"}]}
    laws = {"type": "object", "additionalProperties": {"type": ["number", "string", "boolean"]}}
    short_forms: dict[str, list[Any]] = {
        "SystemConfig": [built_in],
        "Distribution": [_SCALAR, {"type": "array", "items": _SCALAR, "minItems": 2, "maxItems": 2}],
        "Controller": [laws, {"type": "string"}],
        "Fmu": [{"type": "string"}],
        "Environment": [{"type": "string"}],
        "Evaluation": [{"const": "none"}],
        "Stop": [{"const": "none"}],
    }
    for name, forms in short_forms.items():
        parts[name] = {"anyOf": [parts[name], *forms]}
    root["properties"]["compare"] = {"type": ["array", "object"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "title": "reachlearn", "$defs": parts}
