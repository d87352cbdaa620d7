"""Asks a device about its FastRPC library and its DSP, for `hexrig doctor`."""

from dataclasses import dataclass

from hexrig.platforms import emulators
from hexrig.platforms.fastrpc.dsps import Dsp, explained
from hexrig.protocol.report import Report
from hexrig.sites.site import Launch, Site, run_at
from hexrig_toolchain.linking import fastrpc, skels
from hexrig_toolchain.processes import gather

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class DspFacts:
    """What a device says of its FastRPC library and its DSP. None is what it does not say."""

    has_library: bool
    allows_unsigned: bool | None = None
    hvx: int | None = None
    hvx_units: int | None = None
    vtcm_bytes: int | None = None
    problem: str | None = None  # why hexrig's skel did not open, with what to do


def probe_dsp(dsp: Dsp, site: Site) -> DspFacts:
    """Ask a device what its DSP can do. It also opens a skel there, since a device may claim more than it allows."""
    probe, skel = gather([lambda: fastrpc.probe(dsp.cpu), lambda: skels.offload_skel(dsp.hooks)])
    program = dsp.program("probe", {"probe": probe, skels.OFFLOAD_SKEL: skel}, skel)
    launch = Launch(program.command, program.files, _TIMEOUT_SECONDS, environment=program.environment)
    finished = run_at(site, launch)
    answers, _, problem = f"\n{finished.stdout}".partition("\nproblem ")
    report = Report(answers.encode())

    def number(key: str) -> int | None:
        return next((int(text) for text in report.texts(key) if text != "-1"), None)

    if problem:
        problem = explained(problem, dsp)
    elif not number("opened"):
        outcome = "did not end" if finished.timed_out else f"ended with status {finished.status}"
        problem = emulators.explain_missing_qemu("aarch64", finished) or f"The probe {outcome}.\n{finished.stderr}"
    unsigned, architecture = number("unsigned"), number("architecture")
    return DspFacts(
        has_library=bool(report.texts("unsigned")),
        allows_unsigned=None if unsigned is None else bool(unsigned),
        # The low byte, read as decimal digits: 0x68 is v68.
        hvx=int(f"{architecture & 0xFF:x}") if architecture else None,
        hvx_units=number("hvx_units"),
        vtcm_bytes=number("vtcm_bytes"),
        problem=problem or None,
    )
