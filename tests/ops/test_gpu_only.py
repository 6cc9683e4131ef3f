"""What only real hardware can show. Without a GPU, nothing here is collected."""

import torch

from flexnet import ops

from .compare import assert_close

if torch.cuda.is_available():

    def workload():
        shapes = (500, 8), (3, 8, 4), (3, 8), (1, 4, 4, 8, 12), (1, 40, 50, 3), (500, 3)
        *inputs, points = [torch.rand(shape, device="cuda") for shape in shapes]
        features, dense, depthwise, grid, pixels = (x.requires_grad_() for x in inputs)
        table = torch.randint(500, (500, 6), device="cuda")

        def step():
            results = [ops.flex_conv(features, points, table, w, w[0]) for w in (dense, depthwise)]
            results += [
                ops.max_pool(features, table),
                ops.bilateral_slice_apply(grid, pixels[..., 0], pixels),
            ]
            return torch.autograd.grad(sum(result.square().sum() for result in results), inputs)

        return inputs, step

    def test_a_cuda_graph_on_a_side_stream_replays_with_new_values():
        inputs, step = workload()
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()
        with torch.cuda.graph(graph, stream=stream):
            captured = step()
        for tensor in inputs:
            tensor.detach().uniform_()
        graph.replay()
        for ours, expected in zip(captured, step(), strict=True):
            assert_close(ours, expected.double())
