"""The OpenAPI description of a server, made from its model's columns."""

from typing import Any

from dill_learn._server.answering import ServedModel
from dill_learn._server.parsing import MAX_QUANTILES

Json = dict[str, Any]

_NUMBER = {"type": "number"}
_SCALAR = {"type": ["string", "number", "boolean"]}
_VALUES: dict[str, Json] = {
    "number": {"type": ["number", "boolean", "string", "null"]},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "time": {"type": ["string", "null"], "examples": ["2026-03-01T09:30:00"]},
    "words": {"type": ["string", "array", "null"], "items": _SCALAR},
    "tags": {"type": ["array", "string", "null"], "items": _SCALAR},
    "vector": {"type": ["array", "null"], "items": {"type": ["number", "null"]}},
}


def description(model: ServedModel) -> Json:
    error = _object(
        {"error": {"type": "string"}, "row": {"type": "integer"}, "column": _SCALAR}, "error"
    )
    health = _object(
        {name: {"type": "string"} for name in ("status", "sha256", "problem")}, "status"
    )
    schemas = {"Row": _row(model), "Query": _query(model), "Answer": _answer(model)}
    predict = {
        "operationId": "predict",
        "summary": "Answer one row or many",
        "requestBody": {"required": True, "content": _content("Query")},
        "responses": {
            "200": {"description": "A line for each row", "content": _content("Answer")},
            "400": {"description": "The body is not JSON", "content": _content("Error")},
            "413": {"description": "The body is past a limit", "content": _content("Error")},
            "422": {"description": "A field or a row is wrong", "content": _content("Error")},
        },
    }
    healthy = {"200": {"description": "A model is answering", "content": _content("Health")}}
    measured = {"200": {"description": "Metrics for Prometheus", "content": {"text/plain": {}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "dill-learn serve", "version": model.version[:12]},
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": {"operationId": "health", "responses": healthy}},
            "/metrics": {"get": {"operationId": "metrics", "responses": measured}},
        },
        "components": {"schemas": schemas | {"Error": error, "Health": health}},
    }


def _content(name: str) -> Json:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _row(model: ServedModel) -> Json:
    kinds = model.parser.kinds
    values = {name: _VALUES.get(kind, {}) | {"description": kind} for name, kind in kinds.items()}
    if model.parser.named:
        return _object(values)
    size = {"type": "array", "minItems": len(kinds), "maxItems": len(kinds)}
    if set(kinds.values()) == {"number"}:
        return size | {"items": values[0]}
    return size | {"prefixItems": list(values.values())}


def _query(model: ServedModel) -> Json:
    fields = {
        "rows": _list({"$ref": "#/components/schemas/Row"}) | {"maxItems": model.parser.max_rows},
        "contributions": {
            "type": "boolean",
            "description": "Say how far each column moved each answer",
        },
        "output": _SCALAR | {"description": "The class or the target that contributions explain"},
    }
    if model.classes is None:
        level = _NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1}
        fields["quantiles"] = _list(level) | {"minItems": 1, "maxItems": MAX_QUANTILES}
    return _object(fields, "rows") | {"additionalProperties": False}


def _answer(model: ServedModel) -> Json:
    extras = {
        "contributions": _list({"type": "object", "additionalProperties": _NUMBER}),
        "warnings": _list({"type": "string"}),
    }
    if model.classes is None:
        value = _NUMBER if model.predictor._export.flat else _list(_NUMBER)
        fields = {"predictions": _list(value), "quantiles": _list(_list(_NUMBER))}
        return _object(fields | extras, "predictions")
    labels = _list({"enum": model.classes})
    fields = {"predictions": labels, "classes": labels, "probabilities": _list(_list(_NUMBER))}
    return _object(fields | extras, *fields)
