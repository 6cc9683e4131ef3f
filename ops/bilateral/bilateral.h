// Bilateral slicing. `grid` is (B, Gh, Gw, D, O, J): an O x J matrix in each cell. Each pixel reads
// a matrix trilinearly, at a depth set by `guide` (B, H, W), and multiplies it with its `input`
// (B, H, W, I), extended by a 1 where J = I + 1. A plain slice is the case I = 0.
#pragma once

#include "common/array.h"

namespace flexnet {

// `out` is (B, H, W, O).
void slice_apply(Context, In grid, In guide, In input, bool align_corners, Out out);

// Any gradient may be absent. `grad_grid` arrives zeroed. The CPU kernel is always deterministic.
void slice_apply_backward(Context, In grid, In guide, In input, In grad, bool align_corners,
                          bool deterministic, Out grad_grid, Out grad_guide, Out grad_input);

// HDRNet's full-resolution half on 8- or 16-bit `pixels` (H, W, 3), with one grid of 3 x 4
// matrices. The values, in 0..1, are smoothed along both axes by the taps (d, 4 - 2 d, d) / 4, with
// d = `denoise` and the edges repeated, and pass a tone curve whose slope at black is `gain`, and
// then any cubic `look` (3, 20). The
// guide is `guide_bias` plus, for each row (r, g, b, c, w) of `units`,
// w * max(0, r R + g G + b B + c), through a sigmoid if asked. `out` may be `pixels` if d = 0.
void enhance_pixels(Context, In pixels, In grid, In units, double guide_bias, bool sigmoid,
                    double denoise, double gain, double strength, In look, Out out);

// CPU only. The area means of 8- or 16-bit `pixels` (H, W, 3), in 0..1, as `out` (3, S, S).
void thumbnail(Context, In pixels, Out out);

}  // namespace flexnet
