"""The packages that `stand_in` provides, as other people's code imports them."""

import importlib
import io
import math
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest
import torch
from scipy.spatial import cKDTree

from flexnet import ops
from flexnet.ops import cluster

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


def provided(name):
    ops.stand_in()
    return importlib.import_module(name)


def test_real_installs_stay_and_a_paper_keeps_its_own_python(tmp_path):
    files = {
        "torch_cluster/__init__.py": "knn = 'real'",
        "simple_knn/_C.py": "",
        "paper/pointnet2_ops/__init__.py": "import pointnet2_ops._ext as _ext; own = True",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    script = """
from flexnet.ops import cluster, stand_in
assert stand_in() == stand_in() and stand_in()[:3] == ["pyg_lib", "pointnet2_ops", "knn_cuda"]
import sys; sys.path.append("paper")
import pointnet2_ops, pyg_lib, torch, torch_cluster, torch_geometric
assert torch_cluster.knn == "real" and pointnet2_ops.own and pointnet2_ops._ext.three_nn
assert torch_geometric.typing.WITH_KNN and not torch_geometric.typing.WITH_PYG_LIB
assert pyg_lib.ops.knn(torch.eye(3), torch.eye(3)).tolist() == [[0, 1, 2]] * 2
assert stand_in(replace="torch_cluster")[:3] == ["pyg_lib", "torch_cluster", "pointnet2_ops"]
from torch_cluster import knn
assert knn is cluster.knn
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with pytest.raises(ValueError, match="Did you mean torch_cluster"):
        ops.stand_in(replace="torch-cluster")


def test_scripted_functions_give_the_same():
    x, batch = torch.rand(50, 3), torch.arange(50) // 30
    for name, *arguments in [
        ("knn", x, x[::2], 3, batch, batch[::2]),
        ("knn_graph", x, 3, batch, True, "target_to_source"),
        ("radius", x, x[::2], 1, batch, batch[::2], 4),
        ("radius_graph", x, 0.3, batch),
        ("nearest", x, x[::2], batch, batch[::2]),
        ("grid_cluster", x, torch.full([3], 0.2)),
        ("fps", x, batch, 0.1, False),
        ("fps", x, None, None, False),
        ("fps", x, None, torch.tensor([0.2, 0.5]), False, None, [0, 20, 50]),
    ]:
        function = getattr(cluster, name)
        assert torch.equal(torch.jit.script(function)(*arguments), function(*arguments)), name


def drawn_twice(x: torch.Tensor) -> bool:
    return bool(cluster.fps(x, ratio=0.01)[0] == cluster.fps(x, ratio=0.01)[0])


def test_a_script_draws_a_new_start_each_time_and_can_be_saved():
    torch.jit.save(torch.jit.script(drawn_twice), file := io.BytesIO())
    scripted = torch.jit.load(io.BytesIO(file.getvalue()))
    assert not any(scripted(torch.rand(5000, 2)) for _ in range(4))


@pytest.mark.parametrize("wrap", [lambda function: function, torch.jit.script])
def test_graclus_pairs_neighbours_by_weight_until_none_are_free(wrap):
    graclus = wrap(provided("torch_cluster").graclus_cluster)
    row, col = cluster.radius_graph(torch.rand(80, 2), 0.15)
    weight, expected = ((row * col + row + col) * 0.618) % 1, list(range(80))
    free = set(expected)
    for a, b in torch.stack([row, col], 1)[weight.argsort(descending=True)].tolist():
        if {a, b} <= free:
            free -= {a, b}
            expected[a] = expected[b] = min(a, b)
    assert graclus(row, col, weight, 80).tolist() == expected
    sizes = (found := graclus(row.int(), col.int())).bincount()[found]
    assert sizes.max() == 2 and (sizes[row] + sizes[col] > 2).all()


@pytest.mark.parametrize("wrap", [lambda function: function, torch.jit.script])
def test_walks_follow_the_weights_of_node2vec(wrap):
    walk = wrap(provided("torch_cluster").random_walk)
    row, col = torch.tensor([[1, 1, 1, 0, 2, 2], [3, 0, 2, 1, 0, 1]])  # 3 is a dead end
    nodes, edges = walk(row, col, torch.zeros(4000, dtype=torch.long), 3, 0.5, 4, True, None, True)
    shares = nodes[:, 2].bincount() / 4000  # back, to a neighbour of 0, and away
    torch.testing.assert_close(shares, torch.tensor([2, 0, 1, 0.25]) / 3.25, atol=0.03, rtol=0)
    assert torch.equal(edges[:, 2] < 0, nodes[:, 2] == 3)
    assert torch.equal(torch.tensor([1, 0, 2, 3, 0, 1, 3])[edges], nodes[:, 1:])


def test_sampled_edges():
    sample, start, rowptr = provided("torch_cluster").neighbor_sampler, [2, 0], [0, 9, 9, 11]
    for size, counts in ((0.5, [1, 5]), (3, [2, 3])):
        edges = sample(torch.tensor(start), torch.tensor(rowptr), size)
        assert (edges >= 9).tolist() == [True] * counts[0] + [False] * counts[1]
        assert len(edges.unique()) == len(edges)


def test_the_spacing_of_splats():
    points = torch.rand(300, 3).double()
    points[7] = points[8]
    expected = (cKDTree(points).query(points, 4)[0][:, 1:] ** 2).mean(1)
    torch.testing.assert_close(provided("simple_knn._C").distCUDA2(points), torch.tensor(expected))


def test_pointnet2_pads_as_its_kernels_do():
    utils = provided("pointnet2_ops.pointnet2_utils")
    line = torch.tensor([0, 0.01, -3, 1, 5, 0])[None, :, None] * torch.eye(3)[0]
    picks = utils.furthest_point_sample(line, 6)  # what lies at the origin is padding
    assert picks.tolist() == [[0, 4, 2, 3, 2, 2]] and picks.dtype == torch.int32
    centres = torch.tensor([2.0, 9, 0])[None, :, None] * torch.eye(3)[0]
    assert utils.ball_query(1.995, 3, line, centres).tolist() == [[[1, 3, 1], [0, 0, 0], [0, 1, 3]]]
    assert utils.ball_query(2, 2, line[:, 2:], centres).tolist() == [[[1, 1], [0, 0], [1, 3]]]
    distances, idx = utils.three_nn(centres[:, :1], line[:, 2:4])
    assert (distances.tolist(), idx.tolist()) == ([[[1, 5, math.inf]]], [[[1, 0, 0]]])


def test_the_extension_under_functions_such_as_papers_write():
    extension, utils = (provided(f"pointnet2_ops.{name}") for name in ("_ext", "pointnet2_utils"))
    x, weight = torch.rand(2, 4, 9).double().requires_grad_(), torch.rand(2, 5, 3).double()
    idx = torch.randint(9, (2, 5, 3), dtype=torch.int32)
    grouped = torch.stack([x[b][:, idx[b]] for b in range(2)])
    for name, ours, more, expected in [
        ("group_points", utils.grouping_operation, [idx], grouped),
        ("gather_points", utils.gather_operation, [idx[..., 0]], grouped[..., 0]),
        (
            "three_interpolate",
            utils.three_interpolate,
            [idx, weight],
            torch.einsum("bcnk,bnk->bcn", grouped, weight),
        ),
    ]:

        class Theirs(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, name, more):
                ctx.given = name, more
                return getattr(extension, name)(x, *more)

            @staticmethod
            def backward(ctx, grad):
                return (
                    getattr(extension, f"{ctx.given[0]}_grad")(grad, *ctx.given[1], 9),
                    None,
                    None,
                )

        for found in (Theirs.apply(x, name, more).mul_(1), ours(x, *more).mul_(1)):
            torch.testing.assert_close(found, expected)
            grads = (
                torch.autograd.grad(y.square().sum(), x, retain_graph=True)
                for y in (found, expected)
            )
            torch.testing.assert_close(*grads)


def test_pointnet2_layers():
    layers = provided("pointnet2_ops.pointnet2_modules")
    xyz, x = torch.rand(2, 60, 3) + 1, torch.rand(2, 4, 60)
    down = layers.PointnetSAModuleMSG(10, [0.3, 9], [60, 60], [[4, 6], [4, 5, 7]]).eval()
    centres, pooled = down(xyz, x)
    inputs = torch.cat(
        [xyz.mT[:, :, None] - centres.mT[..., None], x[:, :, None].expand(-1, -1, 10, -1)], 1
    )
    inside = torch.cdist(centres, xyz)[:, None] < 0.3
    expected = [(down.mlps[0](inputs) * inside).amax(3), down.mlps[1](inputs).amax(3)]
    torch.testing.assert_close(pooled, torch.cat(expected, 1))
    assert isinstance(down, layers._PointnetSAModuleBase)
    assert down.state_dict()["mlps.1.3.weight"].shape == (7, 5, 1, 1)
    nowhere, whole = layers.PointnetSAModule([13, 8])(centres, pooled)
    assert nowhere is None and whole.shape == (2, 8, 1)
    up = layers.PointnetFPModule([13])  # without a layer: at the centres, what they have
    torch.testing.assert_close(up(centres, centres, None, pooled), pooled)
    assert layers.PointnetFPModule([12, 3])(xyz, None, x, whole).shape == (2, 3, 60)


def test_an_install_that_cannot_be_imported_is_replaced(tmp_path):
    files = {
        "torch_cluster/__init__.py": "raise OSError('undefined symbol')",
        "pyg_lib/__init__.py": "raise RuntimeError('built for another CUDA')",
        f"simple_knn/_C{EXTENSION_SUFFIXES[0]}": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    script = """
from flexnet.ops import cluster, stand_in
assert len(stand_in()) == 10
import pyg_lib, torch_cluster
from simple_knn._C import distCUDA2
assert torch_cluster.knn is cluster.knn and pyg_lib.ops.knn
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_one_list_for_two_scales_gives_the_originals_widths():
    widths = [6, 16]
    layer = provided("pointnet2_ops.pointnet2_modules").PointnetSAModuleMSG(
        8, [0.1, 0.2], [4, 4], [widths, widths]
    )
    assert [mlp[0].in_channels for mlp in layer.mlps] == [9, 12]


def test_papers_find_their_imports():
    ops.stand_in()
    import chamfer
    import pointnet2_batch_cuda
    import pointops
    from knn_cuda import KNN
    from pytorch3d.loss import chamfer_distance
    from pytorch3d.ops.knn import knn_points
    from torch_scatter import scatter_max
    from torch_scatter.composite.softmax import scatter_softmax

    xyz, offset = torch.rand(6, 3), torch.cuda.IntTensor([6])
    assert (knn_points, chamfer_distance) == (ops.knn_points, ops.chamfer_distance)
    assert pointops.knn_query(1, xyz, offset.cpu())[0][:, 0].tolist() == [*range(6)]
    assert KNN(1, True)(xyz[None], xyz[None])[0].max() == chamfer.forward(*[xyz[None]] * 2)[0].max()
    index = torch.tensor([0, 1, 2])
    assert scatter_max(scatter_softmax(xyz, index), index)[0].min() == 1
    assert callable(pointnet2_batch_cuda.three_nn_wrapper) and not isinstance(
        xyz, torch.cuda.FloatTensor
    )


def test_what_is_not_served_says_so():
    ops.stand_in()
    from pytorch3d.ops import cubify

    for use, error in (
        (cubify, NotImplementedError),
        (provided("pointops").aggregation, NotImplementedError),
        (lambda: provided("pytorch3d.renderer"), ImportError),
        (lambda: provided("pointops._C"), ImportError),
        (lambda: provided("pyg_lib.sampler"), ImportError),
        (lambda: provided("pyg_lib").ops.segment_matmul, AttributeError),
    ):
        with pytest.raises(error, match=r"flexnet stands in for \w+, and does not serve"):
            use()


def test_pyg_walks_and_pairs():
    ops.stand_in()
    from torch_geometric.nn import Node2Vec, graclus

    edges = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    assert graclus(edges, torch.tensor([1.0, 1, 5, 5, 1, 1]), 5).tolist() == [0, 1, 1, 3, 4]
    walks = Node2Vec(edges, 4, 5, 5, num_nodes=5).pos_sample(torch.arange(5))
    assert (walks[:4].diff().abs() == 1).all() and (walks[4] == 4).all()
