"""The tone curves that follow local histograms."""

import numpy as np
import torch

from flexnet.models.local_tones import BINS, LocalTones, _histograms


def test_each_cells_histograms_are_numpys():
    levels = np.random.default_rng(0).integers(BINS, size=(3, 8, 8))
    levels[2] = (levels[2] - levels.sum(0) % 3 + 3) % 30  # so that each grey is a bin's level
    found = _histograms(torch.from_numpy(levels / (BINS - 1))[None], 2, BINS)[0, :, 1, 0]
    cell = levels[:, 4:, :4].reshape(3, -1)
    expected = [np.bincount(each, minlength=BINS) for each in (cell.sum(0) // 3, cell.max(0))]
    np.testing.assert_allclose(found, np.concatenate(expected) * BINS / 16, atol=1e-9)


def test_one_shared_weight_equalises_at_every_depth():
    """A depth's level then rises by the share of the pixels below it, less its own height."""
    tones, middles = LocalTones(2, 8), (np.arange(8) + 0.5) / 8
    values = torch.rand(64, 64) ** 2
    with torch.no_grad():
        tones.shared[2, 0, 0] = 1
        rises = tones(values.expand(1, 3, 64, 64))[0, :, :, :, 0, 3].mean((0, 1))
    expected = [(values < middle).float().mean() - middle for middle in middles]
    assert np.corrcoef(rises, expected)[0, 1] > 0.99


def test_a_flat_area_is_capped_far_more_than_a_soft_one():
    """Both fill one coarse bin. A contrast filter leaves the first alone, and not the second."""
    flat = torch.full((1, 3, 64, 64), 0.5)
    soft = flat + (torch.rand(64, 64) - 0.5) / BINS
    kept = [next(LocalTones(2, 8)._capped(each)).sum() for each in (flat, soft)]
    assert kept[1] > 4 * kept[0]
