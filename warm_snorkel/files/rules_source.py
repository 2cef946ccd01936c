"""What a rules file's source shows before it runs: the columns it may read, and how it writes times."""

import ast
import re

START_OF_A_TIME = re.compile(r"\d{4}(-\d\d.*)?|\d\d?:\d\d.*")
TIME_CONSTRUCTORS = {
    "date": "date",
    "datetime": "datetime64",
    "Timestamp": "datetime64",
    "to_datetime": "datetime64",
}


def words_in(tree: ast.Module) -> frozenset[str]:
    # The keys of `params={"age": 60}` name thresholds, not columns.
    parameters = {
        key
        for node in ast.walk(tree)
        if isinstance(node, ast.keyword) and node.arg == "params" and isinstance(node.value, ast.Dict)
        for key in node.value.keys
    }
    words = set()
    lines = (line for line in tree.body if not ast.unparse(line).startswith("settings = "))
    for node in (node for line in lines for node in ast.walk(line)):
        if isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in parameters:
            words.add(node.value)
    return frozenset(words)


def columns_read(tree: ast.Module) -> frozenset[str]:
    reads = set()
    for rule in ast.walk(tree):
        if not isinstance(rule, ast.FunctionDef) or not rule.args.args:
            continue
        if not any("labeling_function" in ast.unparse(decorator) for decorator in rule.decorator_list):
            continue
        row = rule.args.args[0].arg
        called = {node.func for node in ast.walk(rule) if isinstance(node, ast.Call)}
        for node in ast.walk(rule):
            match node:
                case ast.Attribute(ast.Name(owner), name) if owner == row and node not in called:
                    reads.add(name)
                case ast.Subscript(ast.Name(owner), ast.Constant(str(name))) if owner == row:
                    reads.add(name)
    return frozenset(reads)


def time_types_in(tree: ast.Module) -> frozenset[str]:
    # `pd.Timestamp("2024-01-31")` makes a time of its text.
    arguments = {arg for node in ast.walk(tree) if isinstance(node, ast.Call) for arg in node.args}
    found = set()
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(text)) if node not in arguments and START_OF_A_TIME.fullmatch(text):
                found.add("string")
            case ast.Call(ast.Attribute(attr="startswith" | "endswith"), [ast.Constant(str(text))]):
                found.update(["string"] if text.strip("-:")[:2].isdigit() else [])
            case ast.Call(ast.Attribute(attr="fromisoformat" | "strptime"), [first, *_]):
                found.update([] if isinstance(first, ast.Constant) else ["string"])
            case ast.Call(ast.Name("int"), [ast.Subscript(slice=ast.Slice())]):
                found.add("string")
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [_, *_]) if name in TIME_CONSTRUCTORS:
                found.add(TIME_CONSTRUCTORS[name])
    return frozenset(found)
