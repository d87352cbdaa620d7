from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import hexrig
from hexrig import Part
from hexrig_kernels.networks.codegen.plan import Plan
from support.onnx_models import model, save

PART = Part("kernel.py")


@given(st.lists(st.tuples(st.integers(1, 5000), st.lists(st.integers(0, 99), max_size=3)), min_size=1, max_size=25))
def test_tensors_that_live_at_once_share_no_byte_of_the_arena(layers):
    plan, buffers, dies = Plan(), [], {}
    for time, (size, picks) in enumerate(layers):
        sources = [buffers[pick % time] for pick in picks if time]
        buffers.append(plan.allocate([size], np.uint8))
        plan.call("layer", PART, *sources, buffers[-1])
        dies |= {buffer.block: time for buffer in [*sources, buffers[-1]]}
    arena = plan.place_in_arena()
    blocks = [buffer.block for buffer in buffers]
    assert all(block.offset % 128 == 0 and block.offset + block.size <= arena for block in blocks)
    for (_, early), (born, late) in combinations(enumerate(blocks), 2):
        if dies[early] >= born:
            assert early.offset + early.size <= late.offset or late.offset + late.size <= early.offset


def test_a_chain_needs_room_for_two_tensors_and_one_compilation():
    plan = Plan()
    source = plan.allocate([1024], np.float32)
    for index in range(30):
        plan.call(f"/block.{index}/Conv", PART, source, source := plan.allocate([1024], np.float32))
    assert plan.place_in_arena() < 3 * 4096
    (name,), functions = plan.name_parts()
    assert name.startswith("layer_block_0_Conv_")
    assert functions == [name] * 30


def test_what_no_result_needs_is_neither_run_nor_sent():
    plan = Plan()
    unread, result = plan.allocate([4], np.uint8), plan.allocate([4], np.uint8)
    result.block.space = "output"
    plan.call("dead", PART, plan.constant(np.ones(9999, np.uint8)), unread)
    plan.call("live", PART, plan.constant(np.arange(6, dtype=np.int16).reshape(2, 3).T), result)
    plan.drop_unread()
    assert [call.layer for call in plan.calls] == ["live"]
    assert plan.pack_weights().view(np.int16)[:7].tolist() == [0, 3, 1, 4, 2, 5, 0]


def test_a_layer_cannot_pass_on_what_an_earlier_one_left_in_the_arena(tmp_path, monkeypatch):
    """The layers copy their input, and the third has the room of the first."""
    pools = " ".join(f"{b} = MaxPool<kernel_shape=[1, 1]>({a})" for a, b in pairwise("xabcdy"))
    call = Plan.call

    def with_a_lazy_third(plan, layer, part, *arguments):
        call(plan, layer, Part(Path(__file__).with_name("lazy.py")) if len(plan.calls) == 2 else part, *arguments)

    monkeypatch.setattr(Plan, "call", with_a_lazy_third)
    path = save(model(f"(float[1,1,8,8] x) => (float[1,1,8,8] y) {{ {pools} }}"), tmp_path)
    result = hexrig.run(path, target="host", iterations=1).result
    assert (result.status, "The first run was right" in result.error) == ("failed", True)
