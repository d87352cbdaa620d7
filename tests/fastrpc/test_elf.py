"""The files that go to a device, against the rules of the DSP's loader and of Android's."""

import re
from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile

import hexrig
from hexrig.runs.prepared import prepare
from hexrig_toolchain.linking import android, fastrpc, skels
from support.dsp_devices import BRIGHTEN, PretendHardware, pretend_hardware

ANDROID = hexrig.Target.parse("android")
R_HEX_GLOB_DAT, R_HEX_JMP_SLOT, R_HEX_RELATIVE = 33, 34, 35


class Elf:
    def __init__(self, path):
        self.name, self.file = path.name, ELFFile(BytesIO(path.read_bytes()))
        self.dynamic = self.file.get_section_by_name(".dynamic")
        self.tags = {tag["d_tag"]: tag for tag in self.dynamic.iter_tags()}
        symbols = [symbol for symbol in self.file.get_section_by_name(".dynsym").iter_symbols() if symbol.name]
        self.imports = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
        self.exports = {symbol.name for symbol in symbols} - self.imports

    def segments(self, kind):
        return list(self.file.iter_segments(kind))

    def needed(self):
        return {tag.needed for tag in self.dynamic.iter_tags("DT_NEEDED")}


def files_for(target):
    return prepare(*BRIGHTEN, pretend_hardware(PretendHardware("android")), {"target": target}).runner.program.files


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    hexrig.build(BRIGHTEN[0], target="android-dsp", name="shine", output=folder, no_check=True)
    return folder


@pytest.fixture(params=[skels.JOB_SKEL, skels.OFFLOAD_SKEL, "libshine_skel.so"])
def skel(request, exported):
    if (exported / request.param).exists():
        return Elf(exported / request.param)
    return Elf(files_for("hexagon" if request.param == skels.JOB_SKEL else "offload")[request.param])


def test_a_skel_has_two_segments_on_pages(skel):
    code, data = skel.segments("PT_LOAD")
    assert (skel.file["e_type"], skel.file["e_machine"]) == ("ET_DYN", "EM_QDSP6")
    assert (code["p_vaddr"], code["p_flags"], data["p_flags"]) == (0, 5, 6)
    assert all(part["p_vaddr"] % 4096 == part["p_offset"] % 4096 == 0 for part in (code, data))
    assert not skel.segments("PT_TLS") + skel.segments("PT_GNU_RELRO") + skel.segments("PT_NOTE")


def test_a_skel_has_the_tags_of_the_sdks_linker(skel):
    assert skel.tags["DT_SONAME"].soname == skel.name
    assert skel.tags[0x70000001]["d_val"] == 3
    assert "DT_HASH" in skel.tags
    assert not skel.tags.keys() & {"DT_GNU_HASH", "DT_TEXTREL", "DT_NEEDED"}


def test_a_skel_has_only_the_relocations_that_halides_own_code_has(skel):
    tables = skel.dynamic.get_relocation_tables().values()
    kinds = {relocation["r_info_type"] for table in tables for relocation in table.iter_relocations()}
    assert R_HEX_JMP_SLOT in kinds
    assert kinds <= {R_HEX_GLOB_DAT, R_HEX_JMP_SLOT, R_HEX_RELATIVE}


def test_a_skel_imports_only_what_firmware_has(skel):
    assert {"HAP_power_set", "__wrap_malloc", "memcpy", "memset"} <= skel.imports <= skels.FIRMWARE_FUNCTIONS
    assert "hexrig_skel_invoke" in skel.exports
    assert skel.name == skels.OFFLOAD_SKEL or len(skel.exports) == 1


@pytest.fixture(params=["launcher", "probe", "arm runner", "offload runner", "host library", "app library"])
def for_android(request, exported):
    match request.param.split():
        case ["app", "library"]:
            return Elf(exported / "libshine.so")
        case [target, "runner"]:
            return Elf(files_for(target)["runner"])
        case words:
            return Elf(getattr(fastrpc, "_".join(words))(ANDROID))


def test_android_can_load_it(for_android):
    elf = for_android
    assert (elf.file["e_type"], elf.file["e_machine"]) == ("ET_DYN", "EM_AARCH64")
    assert all(part["p_align"] >= 16384 and part["p_flags"] != 7 for part in elf.segments("PT_LOAD"))
    assert not elf.segments("PT_TLS")
    assert {"DT_HASH", "DT_GNU_HASH"} <= elf.tags.keys()
    assert not elf.tags.keys() & {"DT_TEXTREL", "DT_VERNEED", "DT_RUNPATH"}
    assert {"libc.so"} <= elf.needed() <= {*android.LIBRARIES, fastrpc.HOST_LIBRARY}
    if elf.name.endswith(".so"):
        assert elf.tags["DT_SONAME"].soname == elf.name
    else:
        assert [part.get_interp_name() for part in elf.segments("PT_INTERP")] == ["/system/bin/linker64"]
        assert "__libc_init" in elf.imports
    assert not elf.imports & {"atexit", "stdout", "stderr", "__errno_location", "fopen64", "hexrig_stub"}


def test_an_apps_library_shows_only_its_own_functions(exported):
    declared = re.findall(r"\b(shine\w*)\(", (exported / "shine.h").read_text())
    assert Elf(exported / "libshine.so").exports == set(declared)


@pytest.mark.parametrize(("target", "where"), [("hexagon", "the DSP"), ("arm", "Android")])
def test_a_missing_function_is_named_at_link_time(target, where, tmp_path):
    (tmp_path / "extra.c").write_text("int socket(int);\nint halide_set_num_threads(int n) { return socket(n); }\n")
    workload = hexrig.Workload(BRIGHTEN[0], c_sources=[tmp_path / "extra.c"])
    with pytest.raises(hexrig.BuildError, match=f"calls socket, which {where} does not have"):
        hexrig.run(workload, BRIGHTEN[1], device=pretend_hardware(PretendHardware("android")), target=target)
