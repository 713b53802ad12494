"""Build the table of fields from the schemas of the operators that blueprints install.

Usage: python scripts/field_table.py CRD_FOLDER > clusterfit/kubernetes/schema/fields.json

The table keeps only the names and types of fields. A type is `string`, `integer`, `count` (never
negative), `number`, `boolean`, `int-or-string`, `quantity`, `any`, `A|B` for a choice of words,
`[TYPE]` for a list, `{TYPE}` for a map, or the name of another entry. A leading `!` marks a
required field.
"""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

# JobSet comes first: it embeds the newest pod template, which then stands for all of them.
SCHEMAS = {
    "JobSet": "jobset.x-k8s.io_jobsets.yaml",
    "PyTorchJob": "kubeflow.org_pytorchjobs.yaml",
    "VolcanoJob": "batch.volcano.sh_jobs.yaml",
    "PodGroup": "scheduling.volcano.sh_podgroups.yaml",
}
# Types that the checker asks for by name, each known by fields that no other type has.
NAMED = {
    "PodSpec": {"containers", "nodeSelector"},
    "JobSpec": {"parallelism", "completionMode"},
}
# The schema requires these, but a webhook fills them in before it is applied.
DEFAULTED = {"rules": {"name"}}
# The schemas give these no minimum, but the API server or the operator takes no negative one.
COUNTS = {"replicas", "parallelism", "completions", "backoffLimit"}
Schema = dict[str, Any]


class Table:
    def __init__(self) -> None:
        self.types: dict[str, dict[str, str]] = {}

    def type_of(self, schema: Schema, name: str) -> str:
        if schema.get("x-kubernetes-int-or-string"):
            return "quantity" if "pattern" in schema else "int-or-string"
        if name == "metadata" and schema["type"] == "object":
            return "Metadata"
        if schema["type"] == "array":
            return f"[{self.type_of(schema['items'], name)}]"
        if "enum" in schema:
            return "|".join(schema["enum"])
        if schema["type"] == "integer" and ("minimum" in schema or name in COUNTS):
            return "count"
        if schema["type"] != "object":
            return str(schema["type"])
        if "additionalProperties" in schema:
            return f"{{{self.type_of(schema['additionalProperties'], name)}}}"
        return self.record(schema, name) if "properties" in schema else "any"

    def record(self, schema: Schema, name: str) -> str:
        properties = schema["properties"]
        name = next((known for known, marks in NAMED.items() if marks <= set(properties)), name)
        if name in NAMED and name in self.types:
            return name
        required = {key for key in schema.get("required", ()) if "default" not in properties[key]}
        required -= DEFAULTED.get(name, set())
        fields = {
            key: "!" * (key in required) + self.type_of(value, key)
            for key, value in properties.items()
        }
        for known, same in self.types.items():
            if same == fields:
                return known
        while name in self.types:
            name += "'"
        self.types[name] = fields
        return name


def build(folder: Path) -> str:
    table = Table()
    for kind, file in SCHEMAS.items():
        definition = yaml.load((folder / file).read_text(), yaml.CSafeLoader)
        (version,) = (each for each in definition["spec"]["versions"] if each["storage"])
        table.record(version["schema"]["openAPIV3Schema"]["properties"]["spec"], f"{kind}Spec")
    rows = (f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in table.types.items())
    return "{\n" + ",\n".join(sorted(rows)) + "\n}\n"


if __name__ == "__main__":
    sys.stdout.write(build(Path(sys.argv[1])))
