"""A trace shows the weights that its pass used, whatever becomes of the model's."""

import gc
import weakref

import pytest
import torch

import glassformer as gf

pytestmark = pytest.mark.filterwarnings("ignore:int8 is emulated")
TEXT, AT = "I love dogs.", "encoder.0.feed_forward"


def weight_of(module):
    return module.encoder.layers[0].feed_forward.sublayer.w_1.weight


def by_an_optimiser(module):
    weight_of(module).grad = torch.ones_like(weight_of(module))
    torch.optim.SGD(module.parameters(), lr=1).step()


CHANGES = {
    "in place": torch.no_grad()(lambda module: weight_of(module).neg_()),
    "data": lambda module: weight_of(module).data.neg_(),
    "numpy": lambda module: weight_of(module).detach().numpy().__imul__(-1),
    "optimiser": by_an_optimiser,
    "state": lambda module: module.load_state_dict({k: -x for k, x in module.state_dict().items()}),
}


def assert_adds_up(trace):
    W, b = trace.parameters[f"{AT}.W_1"], trace.parameters[f"{AT}.b_1"]
    x = trace[trace._recording.table[f"{AT}.hidden"].operands[0]]
    torch.testing.assert_close(x @ W + b, trace[f"{AT}.hidden"], atol=1e-4, rtol=1e-4)


def held(trace, name=f"{AT}.W_1"):
    return trace._recording.parameters[name].data_ptr()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("taken", ["before", "after"])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_trace_keeps_its_own(change, taken, precision):
    model = gf.load(device="cpu", precision=precision)
    module = model.transformer if taken == "before" else None
    first = model.trace(TEXT, "Hunde")
    CHANGES[change](module or model.transformer)
    second = model.trace(TEXT, "Hunde")
    CHANGES[change](model.transformer)
    assert not torch.equal(first[f"{AT}.hidden"], second[f"{AT}.hidden"])
    assert_adds_up(first)
    assert_adds_up(second)


@pytest.mark.parametrize("change", CHANGES)
def test_so_does_a_converted_modules(change):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module = gf.from_torch(torch.nn.TransformerEncoder(layer, 1))
    trace = module.trace(torch.randn(3, 8))
    CHANGES[change](module)
    assert_adds_up(trace)


def test_a_document_saved_later_is_the_same(tmp_path):
    model = gf.load(device="cpu")
    trace = model.trace(TEXT)
    trace.save(tmp_path / "before.md")
    CHANGES["state"](model.transformer)
    trace.save(tmp_path / "after.md")
    assert (tmp_path / "before.md").read_bytes() == (tmp_path / "after.md").read_bytes()


def test_only_what_can_change_is_copied_and_only_once():
    model = gf.load(device="cpu")
    first = model.trace(TEXT, "Hunde")
    assert held(first) == weight_of(model._checkpoint.transformer).data_ptr()
    model.transformer.output_head.w_out.weight.data += 1
    second = model.trace(TEXT, "Hunde")
    assert held(first) == held(second) != weight_of(model.transformer).data_ptr()
    assert held(first, "W_out") != held(second, "W_out") == held(second, "decoder.E")


def test_a_trace_does_not_keep_its_model_alive():
    model = gf.load(device="cpu")
    module, trace = weakref.ref(model.transformer), model.trace(TEXT, "Hunde")
    del model
    gc.collect()
    assert module() is None
    assert_adds_up(trace)


def test_without_memory_for_a_copy_the_weights_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("glassformer.accelerate.snapshots.free_memory", lambda: 1000)
    model = gf.load(device="cpu")
    trace = model.trace(TEXT)
    CHANGES["data"](model.transformer)
    trace.save(tmp_path / "steps.npz")
    with pytest.raises(gf.GlassformerError, match="no memory for a copy"):
        trace.save(tmp_path / "page.html")
