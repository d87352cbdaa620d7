"""Builds users' programs against pipelines that `hexrig build` has exported."""

from hexrig_toolchain import tools, zig
from hexrig_toolchain.targets import Target

TARGETS = {"x86": "host-hvx", "aarch64": "offload"}


def compile_program(compiler, folder, target, *sources):
    halide = tools.package_folder("halide")
    includes = [f"-I{path}" for path in (folder, halide / "include", halide / "share" / "tools")]
    flags = [*zig.target_flags(Target.parse(target)), "-O2", "-w", *includes]
    objects = [folder / f"source{index}.o" for index in range(len(sources))]
    commands = [[compiler, *flags, "-c", source, "-o", code] for source, code in zip(sources, objects, strict=True)]
    for command in [*commands, ["cc", *flags, *objects, *sorted(folder.glob("*.a")), "-o", folder / "program"]]:
        done = zig.zig(*command, *(["-fno-exceptions", "-fno-rtti"] if command[0] == "c++" else []))
        assert not done.status, done.output
    return folder / "program"
