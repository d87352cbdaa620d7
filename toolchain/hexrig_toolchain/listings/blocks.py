"""The basic blocks of LLVM's assembly, for any processor, with the Func and the loop that each belongs to."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest

from hexrig_toolchain.listings.statements import Line, Statement

_FUNCTION = re.compile(r'"?([\w$.]+)"?:\s+(?://|#) @')
_BLOCK = re.compile(r"\.L(BB\d+_\d+):|(?://|#) %bb\.\d+:")
_NAME = re.compile(r'(?://|#) %(?!bb\.)"?([^"]+)')
_HEADER = re.compile(r"in Loop: Header=(BB\d+_\d+)")
_LABEL = re.compile(r"\.L(BB\d+_\d+)")
# Halide names a block after the loop that it starts or follows, or after the production that it starts.
_OF_LOOP = re.compile(r"(\d+)_(end_)?for_(.+?)\.s\d+\.")
_OF_PRODUCER = re.compile(r"(?:\d+_)?produce_([^.]+)")
# What LLVM adds, such as the end of a software pipeline, has no name. Halide's branches have these.
_CONTINUES = re.compile(r"$|then_bb|next_bb|true_bb|false_bb")


@dataclass(eq=False)
class Block:
    """A basic block, with what LLVM's comments and the lowered statement say of it."""

    label: str | None
    first_line: int  # in the assembly
    lines: list[str] = field(default_factory=list)
    name: str = ""
    loop: str | None = None  # the label of the innermost loop's header
    func: str | None = None  # None for the checks and the set-up
    scope: Line | None = None  # the loop or the function of the statement whose own lines it comes from


def read_blocks(assembly: str, statement: Statement) -> dict[str, list[Block]]:
    """Each function's blocks, in order."""
    functions: dict[str, list[Block]] = {}
    blocks: list[Block] = []
    for number, line in enumerate(assembly.splitlines()):
        if function := _FUNCTION.match(line):
            blocks = functions[function[1]] = []
        elif line.startswith(".Lfunc_end"):
            blocks = []
        elif start := _BLOCK.match(line):
            blocks.append(Block(start[1], number))
        if blocks:
            _add_line(blocks[-1], line)
    for name, body in functions.items():
        for block in body:
            _place_by_name(block, statement)
        _place_the_rest(body, statement.functions.get(name))
    return functions


def _add_line(block: Block, line: str) -> None:
    block.lines.append(line)
    if not line.startswith("\t") and (name := _NAME.search(line)):
        block.name = name[1].strip()
    elif header := _HEADER.search(line):
        block.loop = header[1]
    elif "Loop Header:" in line:
        block.loop = block.label


def _place_by_name(block: Block, statement: Statement) -> None:
    if producer := _OF_PRODUCER.match(block.name):
        block.func = producer[1]
    elif named := _OF_LOOP.match(block.name):
        block.func, block.scope = named[3], statement.loop(int(named[1]), named[3])
        if (loop := block.scope) and named[2]:
            # What follows a loop, up to the next, is in one block: a tile's stores after its reduction, for one.
            funcs = [line.func for line in _stores_beside(loop, 1)] or [block.func]
            block.func, block.scope = loop.scope.func if loop.scope.func in funcs else funcs[0], loop.scope


def _place_the_rest(blocks: Sequence[Block], function: Line | None) -> None:
    """The other blocks go with the block that leads to them, or else with their loop."""
    outermost = Block(None, 0, func=function.func if function else None, scope=function)
    of_loops = {block.loop: copy(block) for block in reversed(blocks) if block.loop and block.func}
    of_loops |= {block.loop: copy(block) for block in blocks if block.loop and block.loop == block.label and block.func}
    sources = {label: block for block in reversed(blocks) for line in block.lines[1:] for label in _LABEL.findall(line)}
    previous = outermost
    for block, following in zip_longest(blocks, blocks[1:]):
        if not block.func:
            source = sources.get(block.label or "", previous)
            if _CONTINUES.match(block.name) and block.loop != (block.label or ""):
                model = source if source.func else previous
            elif block.loop:
                model = of_loops.get(block.loop, previous)
            else:
                model = outermost if block.name.startswith("consume_") else previous
            block.func, block.scope = model.func, model.scope
        if following and _is_prologue(block, following):
            block.func, block.scope = following.func, following.scope
        previous = block


def _is_prologue(block: Block, following: Block) -> bool:
    """LLVM merges a loop's prologue into the block before it. That block does little else, unless it has stores."""
    named, loop = _OF_LOOP.match(following.name), following.scope
    # Outside all loops it would be the checks of the arguments, and an unnamed block is an epilogue.
    enters = named and not named[2] and block.name and block.scope and block.scope.func
    return bool(enters and loop and block.scope is loop.scope and not _stores_beside(loop, -1))


def _stores_beside(loop: Line, direction: int) -> list[Line]:
    """The stores between a loop and the next, or with -1 the one before."""
    lines = list(loop.scope.within(loops=False))[::direction]
    beside = takewhile(lambda line: not line.loop_variable, lines[lines.index(loop) + 1 :])
    return [line for line in beside if line.stored]
