"""Has Halide print a line as it starts each phase of a build, and reads those lines."""

import re

# Where Halide 21 prints each line, how the line starts, and the phase in the user's words.
_PHASES = [
    ("AbstractGenerator.cpp:30", "Applying autoscheduler ", "autoscheduling"),
    ("Generator.cpp:1649", "Applying autoscheduler ", "autoscheduling"),
    ("Lower.cpp:181", "Creating initial loop nests", "lowering"),
    ("CodeGen_Hexagon.cpp:482", "Hexagon: Unpredicating loads and stores", "choosing HVX instructions"),
    ("CodeGen_LLVM.cpp:636", "Done generating llvm bitcode", "optimising in LLVM"),
    ("LLVM_Output.cpp:354", "emit_file.Compiling to native code", "making machine code in LLVM"),
]
_WORDS = {start: words for _, start, words in _PHASES}
_LINE = re.compile(rf"({'|'.join(map(re.escape, _WORDS))}).*\n")

# For a generator's process, unless the user has set that variable.
ANNOUNCING = {"HL_DEBUG_CODEGEN": ";".join(f"2,/{place}" for place, _, _ in _PHASES)}


def phase_in(output: str) -> str:
    """The last phase that has started, or an empty string."""
    return _WORDS[started[-1]] if (started := _LINE.findall(output)) else ""


def without_phases(output: str) -> str:
    """What the process would have printed otherwise."""
    return _LINE.sub("", output)
