"""`--where`: a SQL condition on sequences, and the two ways in which one silently means something else."""

import json
from typing import Any

from affstore.errors import NotFoundError, OptionError, listing, unknown
from affstore.result_warnings import Warnings
from affstore.warehouse.queries import connect
from affstore.warehouse.snapshots import Snapshot

_NAME_COLUMNS = ("sequence", "subject", "split")
_EQUALITIES = ("EQUAL", "NOTEQUAL", "DISTINCT_FROM", "NOT_DISTINCT_FROM", "IN", "NOT_IN")
Node = dict[str, Any]


def meeting(snapshot: Snapshot, where: str, warnings: Warnings) -> list[str]:
    """The sequences that meet the condition, in name order."""
    dataset = snapshot.dataset
    query = f"SELECT sequence, subject, split, ({where}\n)::BOOLEAN AS meets FROM sequences"
    with connect(snapshot.root, {dataset.name: dataset}) as queries:
        try:
            rows = queries.rows(query)
            tree = queries.rows("SELECT json_serialize_sql(?::VARCHAR)::VARCHAR", [query]).item()
        except OptionError as error:
            raise OptionError(
                f"--where is a condition on sequence, subject, split and units. {error}"
            ) from None
    known = {column: sorted(set(rows[column].drop_nulls())) for column in _NAME_COLUMNS}
    misspelt = [
        unknown(column, name, known[column]) for column, name in _names(tree) if name not in known[column]
    ]
    problem = (
        f"--where names what dataset {dataset.name!r} lacks. {' '.join(misspelt[:3])}" if misspelt else ""
    )
    found = sorted(rows.filter("meets")["sequence"])
    if not found:
        raise NotFoundError(f"No sequence of {dataset.name!r} meets --where {where!r}. {problem}".strip())
    warnings.add("where_unknown_name", problem)
    undecided = sorted(rows.filter(rows["meets"].is_null())["sequence"])
    if undecided:
        warnings.add(
            "where_null",
            f"--where leaves out {len(undecided):,} sequence(s) only because their subject or split is NULL: "
            f"{listing(undecided, 5)}. To keep them, write IS DISTINCT FROM for <>, or add OR ... IS NULL.",
        )
    return found


def _names(tree: str) -> list[tuple[str, str]]:
    """Each (column, text) that the query tests for equality, from DuckDB's parse tree."""
    found: list[tuple[str, str]] = []

    def visit(node: Node) -> Node:
        operands = _operands(node)
        columns = [one["column_names"][-1].lower() for one in operands if one["class"] == "COLUMN_REF"]
        if len(columns) == 1 and columns[0] in _NAME_COLUMNS:
            literals = [one["literal"] for one in operands if one["class"] == "CONSTANT"]
            found.extend((columns[0], one["text"]) for one in literals if one["kind"] == "STRING")
        return node

    json.loads(tree, object_hook=visit)
    return list(dict.fromkeys(found))


def _operands(node: Node) -> list[Node]:
    """Those of a test for equality or membership, and nothing for any other node."""
    if str(node.get("type")).removeprefix("COMPARE_") in _EQUALITIES:
        return node.get("children") or [node["left"], node["right"]]
    if node.get("function_name") == "contains" and node["arguments"]:  # which is how `IN [...]` is parsed
        container, *members = _arguments(node)
        if container.get("function_name") == "list_value":
            return [*_arguments(container), *members]
    return []


def _arguments(function: Node) -> list[Node]:
    return [argument["expression"] for argument in function["arguments"]]
