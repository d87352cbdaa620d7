"""Reads LLVM's Hexagon assembly: its packets, and the Func and the loop that each belongs to."""

import re
from dataclasses import dataclass, field

_FUNCTION = re.compile(r'^"?([\w$.]+)"?:\s+// @')
_BLOCK = re.compile(r"^(?:\.L(BB\d+_\d+):|// %bb\.\d+:)")
# Halide names a basic block after the loop or the production that it is in.
_FUNC = re.compile(r'// %"?(?:\d+_)?(?:(?:end_)?for_(.+?)\.s\d+\.|produce_([^".]+))')
_CONSUME = re.compile(r'// %"?(?:\d+_)?consume_')
_TASK = re.compile(r"_par_for_(.+?)_s\d+_")
_HEADER = re.compile(r"in Loop: Header=(BB\d+_\d+)")
_VECTOR_SPILL = re.compile(r"\b(?:128|256)-byte (?:Folded )?(?:Spill|Reload)")
_STACK_ACCESS = re.compile(r"vmemu?\(r(?:29|30|16)\b")


@dataclass
class Block:
    """A basic block of the assembly, with the Func and the loop that LLVM's comments give it."""

    func: str | None = None
    label: str | None = None
    loop: str | None = None  # the label of the innermost loop's header
    after_producer: bool = False


@dataclass
class Packet:
    """One packet of the assembly, with its instructions as text."""

    block: Block
    instructions: list[str] = field(default_factory=list)
    suffix: str = ""  # such as ":endloop0"
    vector_spills: int = 0

    @property
    def is_empty(self) -> bool:
        """Whether it holds only nops."""
        return all(instruction == "nop" for instruction in self.instructions)

    def __str__(self) -> str:
        return f"{{ {'; '.join(self.instructions)} }}{self.suffix}"


def read_listing(assembly: str, default_func: str) -> dict[str, list[Packet]]:
    """Each function's packets, in order. Code outside every Func's loops belongs to `default_func`."""
    functions: dict[str, list[Packet]] = {}
    packets: list[Packet] = []
    block, packet = Block(), None
    for line in assembly.splitlines():
        code, _, comment = (part.strip() for part in line.partition("//"))
        if function := _FUNCTION.match(line):
            packets = functions[function[1]] = []
        elif label := _BLOCK.match(line):
            block = Block(label=label[1])
        elif code == "{":
            packet = Packet(block)
        elif packet and code.startswith("}"):
            packet.suffix = code[1:].strip()
            _count_spills(packet, comment)
            packets.append(packet)
            packet = None
        elif packet and code:
            packet.instructions += [part.strip() for part in code.split(";")]
        elif _VECTOR_SPILL.search(comment) and packets:
            _count_spills(packets[-1], comment)
        if not packet:
            _describe_block(block, line)
    for name, body in functions.items():
        _spread_funcs(body, _task_func(name, body) or default_func)
    return functions


def _count_spills(packet: Packet, comment: str) -> None:
    if _VECTOR_SPILL.search(comment):
        accesses = sum("vmem" in instruction for instruction in packet.instructions)
        on_stack = sum(bool(_STACK_ACCESS.search(instruction)) for instruction in packet.instructions)
        packet.vector_spills = max(on_stack, min(accesses, packet.vector_spills + 1))


def _describe_block(block: Block, line: str) -> None:
    if func := _FUNC.search(line):
        block.func = func[1] or func[2]
    elif _CONSUME.search(line):
        block.after_producer = True
    elif header := _HEADER.search(line):
        block.loop = header[1]
    elif "Loop Header:" in line:
        block.loop = block.label


def _task_func(function: str, body: list[Packet]) -> str | None:
    """A parallel task is named after its loop, with `_` for whatever a symbol cannot hold."""
    tasks = _TASK.findall(function)
    named = {re.sub(r"\W", "_", packet.block.func): packet.block.func for packet in body if packet.block.func}
    return named.get(tasks[-1], tasks[-1]) if tasks else None


def _spread_funcs(body: list[Packet], outermost: str) -> None:
    """LLVM renames and adds blocks. Those take the Func of their loop, or else of the code before them."""
    blocks = list({id(packet.block): packet.block for packet in body}.values())
    headers = {block.label: block for block in blocks if block.label and block.loop == block.label}
    own: dict[str, str] = {label: header.func for label, header in headers.items() if header.func}
    for block in blocks:
        if block.loop and block.func:
            own.setdefault(block.loop, block.func)
    previous = outermost
    for block in blocks:
        if block.after_producer and not block.loop:
            previous = outermost
        block.func = previous = block.func or own.get(block.loop or "") or previous
