"""Finding the containers in which a function only remembers its own calls.

What they hold says nothing of the function, so it stays out of the function's fingerprint. An
example is `memo` in `if key not in memo: memo[key] = simulate(x)`, or `calls` in `calls.append(x)`.
"""

import ast
import dis
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType


def _key_of_use(use: ast.AST, parent: ast.AST, grandparent: ast.AST | None) -> ast.AST | None:
    """The `key` of `memo[key]`, `key in memo` or `memo.get(key)`; None for any other use."""
    match parent, grandparent:
        case ast.Subscript(value=container, slice=key), _ if container is use:
            return key
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()]), _ if key is not use:
            return key
        case ast.Attribute(attr="get" | "setdefault"), ast.Call(args=[key, *_]):
            return key
    return None


def _is_memo(uses: list[ast.AST], parents: dict[ast.AST, ast.AST]) -> bool:
    """Whether a container is only appended to, or else is written and read by one varying key."""
    if all(getattr(parents[use], "attr", "") == "append" for use in uses):
        return True
    keys = [_key_of_use(use, parents[use], parents.get(parents[use])) for use in uses]
    if any(key is None or isinstance(key, ast.Constant) for key in keys):
        return False
    assigned = any(
        isinstance(parents.get(parents[use]), ast.Assign)
        and isinstance(getattr(parents[use], "ctx", None), ast.Store)
        for use in uses
    )
    filled = assigned or any(getattr(parents[use], "attr", "") == "setdefault" for use in uses)
    looked_up = any(not isinstance(parents[use], ast.Subscript) for use in uses)
    catches = any(isinstance(node, ast.Try) for node in parents)
    named = (key.target if isinstance(key, ast.NamedExpr) else key for key in keys)
    return filled and (looked_up or catches) and len({ast.unparse(k) for k in named if k}) == 1


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Some code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def attributes_read_by(code: CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_ATTR"}


def memo_attributes(methods: list[CodeType]) -> set[str]:
    """The attributes that one method uses as a memo, and no other in any other way.

    A table that one method sets and another looks up holds parameters.
    """
    names = memo_names(*methods)
    if names:
        names &= set().union(*map(memo_names, methods))
    return {name.removeprefix("self.") for name in names if name.startswith("self.")}


def memo_names(*definitions: CodeType) -> set[str]:
    """The names, such as `cache` or `self.cache`, of the memos of these functions together.

    Code without readable source has none. Its memos then count, which can only cause a rerun.
    """
    try:
        trees = [ast.parse(textwrap.dedent(inspect.getsource(code))) for code in definitions]
    except (OSError, SyntaxError, TypeError):
        return set()
    nodes = [node for tree in trees for node in ast.walk(tree)]
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    uses: dict[str, list[ast.AST]] = {}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            uses.setdefault(ast.unparse(node), []).append(node)
    return {name for name, found in uses.items() if _is_memo(found, parents)}
