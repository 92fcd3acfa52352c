import copy

import pytest
import torch
from torch import nn

from hpc_coevo.nets.onednn import reroute_linear_layers


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", [(300, 40), (300, 2), (300, 20, 3)])
def test_a_rerouted_layer_gives_the_same_outputs_and_gradients(shape, bias):
    torch.manual_seed(0)
    original, inputs = nn.Linear(300, 200, bias), torch.randn(shape).movedim(0, -1)
    rerouted = copy.deepcopy(original)
    reroute_linear_layers(rerouted)
    with torch.no_grad():
        torch.testing.assert_close(rerouted(input=inputs), original(inputs))
    for layer in original, rerouted:
        layer(inputs).square().sum().backward()
    assert torch.equal(rerouted.weight.grad, original.weight.grad)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize(
    ("outputs", "rows", "gradients", "rerouted"),
    [(200, 40, False, True), (200, 40, True, False), (200, 2, False, False), (9, 40, False, False)],
)
def test_only_large_products_without_gradients_reach_onednn(outputs, rows, gradients, rerouted):
    network = nn.Sequential(nn.Linear(300, outputs))
    reroute_linear_layers(network)
    with torch.set_grad_enabled(gradients), torch.autograd.profiler.profile() as profile:
        network(torch.randn(rows, 300))
    called = {event.name for event in profile.function_events}
    assert ("mkldnn::_linear_pointwise" in called) == rerouted
    assert ("aten::linear" in called) != rerouted


@torch.no_grad()
def test_forward_derivatives_and_borrowed_parameters_stay_right():
    layer, rows, bias = nn.Linear(300, 200), torch.randn(40, 300), torch.randn(400)[::2]
    reroute_linear_layers(layer)
    product = rows @ layer.weight.T
    torch.testing.assert_close(torch.func.jvp(layer, (rows,), (rows,))[1], product)
    borrowed = torch.func.functional_call(layer, {"bias": bias}, rows)
    torch.testing.assert_close(borrowed, product + bias)
