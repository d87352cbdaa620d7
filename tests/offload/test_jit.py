import json
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def session():
    command = [sys.executable, Path(__file__).with_name("jit_session.py"), "host-hvx-hvx_v66-profile"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(re.search(r"^\{.*\}$", done.stdout, re.MULTILINE)[0]), done.stdout + done.stderr


def test_one_call_sets_a_script_up(session):
    seen, _ = session
    assert (seen["right"], seen["calls"], seen["calls_anew"]) == (True, 1, 0)


def test_what_the_dsp_prints_is_shown(session):
    assert "25 from the DSP" in session[1]


def test_halides_error_carries_the_reason_and_the_dsp_comes_back(session):
    seen, _ = session
    assert re.search(r"(?s)Hexagon pipeline failed.*bad memory access", seen["crash"])
    assert "did not answer within 0.5 s" in seen["hang"]
    assert seen["right_again"]


def test_halides_profiler_sees_funcs_on_the_dsp(session):
    shares = [int(share) for share in re.findall(r"churn: +[\d.]+ms +\( *(\d+)", session[1])]
    assert max(shares) > 50
