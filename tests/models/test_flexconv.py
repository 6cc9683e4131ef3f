import pytest
import torch

from flexnet.models import FlexConvNet

VARIANTS = {
    "default": {},
    "mlp decoder": {"decoder": "mlp"},
    "paper": {"conv": "dense", "sampling": "idiss", "max_branch": False, "refine": False},
}
variants = pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))


def cloud(count):
    return torch.rand(count, 3, dtype=torch.float64) * torch.tensor([20, 20, 3]), torch.rand(
        count, 2
    )


def warmed_up(**settings):
    model = FlexConvNet(2, 3, 0.5, **settings)
    model(*cloud(2000))  # so that the batch norms are not the identity
    return model.eval()


@variants
def test_the_folded_network_equals_its_source(settings):
    model, (points, features) = warmed_up(**settings), cloud(30_000)
    for network, has_norms in [(model, True), (model.folded(), False)]:
        assert any(isinstance(m, torch.nn.BatchNorm1d) for m in network.modules()) == has_norms
    folded = model.folded()(points, features)
    torch.testing.assert_close(folded, model(points, features), rtol=1e-4, atol=1e-4)


@variants
def test_the_backbone_and_its_last_layer_give_the_logits(settings):
    model, inputs = warmed_up(**settings), (*cloud(900), torch.tensor([0, 300, 900]))
    vectors = model.features(*inputs)
    assert vectors.shape == (900, model.head.in_features) and vectors.std(0).any()
    logits = model.head(vectors)
    assert torch.equal(logits, model(*inputs))
    torch.testing.assert_close(model.folded()(*inputs), logits, rtol=1e-4, atol=1e-4)


def test_a_subclass_is_not_folded_into_its_base():
    class Doubled(FlexConvNet):
        def forward(self, *inputs):
            return 2 * super().forward(*inputs)

    model, inputs = Doubled(2, 3, 0.5).eval(), cloud(200)
    torch.testing.assert_close(model.folded()(*inputs), model(*inputs))


def test_packed_clouds_do_not_see_each_other():
    model, first, second = warmed_up(), cloud(900), cloud(400)
    together = model(
        *map(torch.cat, zip(first, second, strict=True)), torch.tensor([0, 900, 900, 1300])
    )
    torch.testing.assert_close(
        together, torch.cat([model(*first), model(*second)]), rtol=1e-3, atol=1e-3
    )


@variants
@pytest.mark.parametrize("count", [0, 1, 2, 11, 500])
def test_tiny_clouds_train_and_predict(settings, count):
    model = FlexConvNet(2, 3, 0.5, drop_path=0.1, **settings)
    model(*cloud(count)).sum().backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if count)
    logits = model.eval()(*cloud(count))
    assert logits.shape == (count, 3) and logits.isfinite().all()


def test_mixed_precision_is_close():
    model, inputs = warmed_up(), cloud(1000)
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(*inputs)
    logits.sum().backward()
    assert 0 < (logits - model(*inputs)).abs().mean() < 0.02


def test_a_hook_on_an_inner_layer_is_called_and_changes_no_gradient():
    network, seen = FlexConvNet(1, 2, 0.1, (8, 8), (1, 1)).double(), []
    inputs = torch.rand(300, 3).double(), torch.rand(300, 1).double()

    def gradients():
        return torch.autograd.grad(network(*inputs).square().sum(), list(network.parameters()))

    fused, layers = gradients(), [m for m in network.modules() if isinstance(m, torch.nn.Linear)]
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: seen.append(layer))
    torch.testing.assert_close(gradients(), fused)
    assert set(seen) == set(layers)
