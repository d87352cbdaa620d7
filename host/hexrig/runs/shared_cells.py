"""Finds, in Halide's lowered statement, a cell that every task of a parallel loop reads and writes back.

The runner sees a race only where the memory changes. A maximum of random bytes stops changing in the first task.
"""

import re

_NAME = re.compile(r"[A-Za-z_][\w.$]*")
_LOOP_VARIABLE = re.compile(r"\(__user_context, ([\w.$]+),")
_CAPTURED = re.compile(r"^let ([\w.$]+) = \(void \*\)load_typed_struct_member", re.MULTILINE)
# A `let`, or a loop, with the expression that its variable's value follows.
_DEFINITION = re.compile(r"\blet ([\w.$]+) = (.*)|\bfor \(([\w.$]+), (.*)")
_STORE = re.compile(r"^ *([\w.$]+)\[([^\[\]]*)\] = (.*)", re.MULTILINE)


def updates_a_shared_cell(task: str) -> bool:
    """`task` is the text of a parallel loop's function, from its parameters on."""
    if not (loop := _LOOP_VARIABLE.match(task)):
        return False
    own = {loop[1]}  # the values that may differ from task to task
    for let, value, variable, bounds in _DEFINITION.findall(task):
        if "[" in value or own.intersection(_NAME.findall(value or bounds)):
            own.add(let or variable)
    shared = set(_CAPTURED.findall(task))
    return any(
        buffer in shared and f"{buffer}[{index}]" in value and not own.intersection(_NAME.findall(index))
        for buffer, index, value in _STORE.findall(task)
    )
