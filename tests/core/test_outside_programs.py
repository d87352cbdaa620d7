"""Generators that were not written for hexrig."""

import shutil

import pytest

import hexrig


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_halides_resnet50_generator_runs_with_its_268_buffers_unsized(shared, tmp_path):
    (source,) = shared.glob("seeds/001_*")
    shutil.copy(source, tmp_path / "resnet.cpp")
    run = hexrig.run(tmp_path / "resnet.cpp", {"final_output": "1000"}, target="host", iterations=1, no_check=True)
    # Random weights make the output NaN, which no check could pass.
    assert run.result.status == "unchecked"
    assert run.inputs["input"].shape == (224, 224, 3)
    assert run.inputs["br2b_conv_weights_15"].shape == (512, 3, 3, 512)
