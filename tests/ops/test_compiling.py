"""Tracing and compiling the ops. This takes one core, so `make test` runs other tests beside it."""

import pytest
import torch
from torch._inductor import config as inductor
from torch.utils._python_dispatch import TorchDispatchMode

from flexnet import ops
from flexnet.models import FlexConvNet
from flexnet.ops import bilateral, cluster

from .test_torch_integration import every_op, inputs, with_gradients


def graphs(points, batch):
    return (
        cluster.knn_graph(points, 3, batch),
        cluster.knn(points, points[::2], 2, batch, batch[::2], cosine=True),
        cluster.radius_graph(points, 0.4, batch, loop=True),
        cluster.radius(points, points[:5], 0.4),
        cluster.fps(points, batch, 0.3, random_start=False),
        cluster.nearest(points, points[::2], batch, batch[::2]),
        cluster.grid_cluster(points, points.new_full((3,), 0.3)),
    )


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "flexnet":
            self.calls.setdefault(op, args)
        return op(*args, **(kwargs or {}))


def test_every_registered_op_passes_opcheck():
    with Recorder() as recorder:
        with_gradients(every_op, inputs())
        network = FlexConvNet(1, 2, 0.1, (4, 4), (1, 1), terrain_cells=(2,))
        network(torch.rand(90, 3), torch.rand(90, 1)).sum().backward()
        pixels = torch.randint(256, (4, 5, 3), dtype=torch.uint8)
        model = torch.rand(1, 2, 2, 2, 3, 4), torch.rand(2, 5)
        bilateral.enhance_pixels(pixels.clone(), pixels, *model, 0.0, False, 0.5, 2.0, 1.0)
        bilateral.thumbnail(pixels, 2)
        graphs(torch.rand(40, 3), torch.arange(40) // 25)
    # The scripted functions have no kernel. They call the ops above, so no mode ever sees them.
    registered = {
        name
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("flexnet::") and not name.startswith("flexnet::scripted_")
    }
    assert {op.name() for op in recorder.calls} == registered
    differentiable = (
        "knn_query",
        "padded_search",
        "flex_conv",
        "max_pool",
        "sum_pool",
        "slice_apply",
        "flex_mix",
        "point_normals",
    )
    for op, args in recorder.calls.items():
        trained = op.name().removeprefix("flexnet::") in differentiable
        own = [a.detach().clone() if isinstance(a, torch.Tensor) else a for a in args]
        for tensor in own[:2] if trained else ():
            if tensor is not None:
                tensor.requires_grad_(tensor.is_floating_point())
        torch.library.opcheck(op, own)


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_compiles_as_one_graph(backend, dynamic):
    torch.compiler.reset()
    arguments = inputs()
    compiled = torch.compile(every_op, fullgraph=True, backend=backend, dynamic=dynamic)
    # Inductor's own loops stay scalar: finding and compiling vector code is slow.
    with inductor.patch({"cpp.vec_isa_ok": False}):
        results = with_gradients(compiled, arguments)
    for ours, eager in zip(results, with_gradients(every_op, arguments), strict=True):
        torch.testing.assert_close(ours, eager, rtol=1e-4, atol=1e-4)


def test_sampling_compiles_although_its_sizes_depend_on_the_data():
    def sampled(points):
        found = graphs(points, torch.arange(200) // 150)
        return ops.voxel_sample(points, 0.3).points, ops.idiss_sample(points, 1.0)[0], *found

    points = torch.rand(200, 3)
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        compiled = torch.compile(sampled, fullgraph=True, backend="aot_eager")(points)
    torch.testing.assert_close(compiled, sampled(points))
