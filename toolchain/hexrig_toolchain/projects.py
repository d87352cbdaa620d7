"""What a generator needs besides its own file: more sources, folders of headers, and macros."""

from dataclasses import dataclass
from pathlib import Path

CPP_SUFFIXES = (".cpp", ".cc", ".cxx")
TARGET_SUFFIXES = (".c", ".s")  # in either case, since .S is assembly that is preprocessed


@dataclass(frozen=True)
class Project:
    """A generator's further sources, folders of headers and macros.

    C++ is compiled into the generator, and C and assembly for the target. Both get the folders and the macros.
    """

    sources: tuple[Path, ...] = ()  # absolute, as the folders are
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()  # NAME or NAME=VALUE

    @property
    def generator_sources(self) -> list[Path]:
        """The C++ files, which are compiled into the generator."""
        return [path for path in self.sources if path.suffix.lower() in CPP_SUFFIXES]

    @property
    def target_sources(self) -> list[Path]:
        """The C and assembly files, which are compiled for the target."""
        return [path for path in self.sources if path.suffix.lower() not in CPP_SUFFIXES]

    @property
    def flags(self) -> list[str]:
        """The folders and macros as flags for any C or C++ compiler. Of two definitions of a macro, the later holds."""
        macros = {define.partition("=")[0]: define for define in self.defines}
        return [*(f"-I{folder}" for folder in self.include_dirs), *(f"-D{define}" for define in macros.values())]

    def __or__(self, other: "Project") -> "Project":
        sources = tuple(dict.fromkeys(self.sources + other.sources))
        return Project(sources, other.include_dirs + self.include_dirs, self.defines + other.defines)
