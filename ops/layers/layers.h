// The layers of FlexConvNet, fused so that each reads its rows once.
#pragma once

#include "common/array.h"

namespace flexnet {

// A depthwise flex-convolution of a cloud's own 3-D neighbourhoods `table` (N, K), plus each
// neighbourhood's maximum, less the row's own value. `theta` is (3, C) and `bias` (C).
// `argmax` (N, C) gets the source row of each maximum, as in pooling/pooling.h.
void flex_mix(Context, In rows, In positions, In table, In theta, In bias, Out out, Out argmax);

// CPU only. Takes the reversed graph. `partials` (parts, 4, C) arrives zeroed, and gets the
// gradients of theta and the bias for each part of the rows, so that no sum depends on scheduling.
void flex_mix_backward(Context, In grad, In rows, In positions, In argmax, In indices, In starts,
                       In theta, In bias, Out grad_rows, Out partials);

// CUDA only. Adds the share of the maximum and the own value to the convolution's `grad_rows`.
void flex_mix_maximum_backward(Context, In grad, In argmax, In indices, In starts, Out grad_rows);

// CPU only. out (N, O) = rows (N, I) through weights (O, I), plus any `bias`; then ReLU, if asked.
void linear(Context, In rows, In weights, In bias, bool rectify, Out out);

// CPU only. `rectified` is the result if ReLU made it. Any gradient may be absent.
void linear_backward(Context, In grad, In rows, In weights, In bias, In rectified, Out grad_rows,
                     Out grad_weights, Out grad_bias);

// CPU only. hidden = relu(first(inputs)), unnormed = second(hidden), out = base + norm(unnormed).
// `base` may be absent, and so may `first`, or both layers, with their results. `moments` (2, C)
// gets the mean and the biased variance, and the running ones move as in torch's BatchNorm1d.
void batch_norm(Context, In inputs, In first, In first_bias, In second, In scale, In shift, In base,
                double eps, double momentum, Out running_mean, Out running_variance, Out hidden,
                Out unnormed, Out moments, Out out);

// CPU only. If it `is_residual`, the inputs of `second` or `first` were the base too, and
// `grad_inputs` has both shares. Any gradient but the last two may be absent.
void batch_norm_backward(Context, In grad, In inputs, In first, In first_bias, In second, In scale,
                         In hidden, In unnormed, In moments, double eps, bool is_residual,
                         Out grad_inputs, Out grad_first, Out grad_first_bias, Out grad_second,
                         Out grad_scale, Out grad_shift);

// CPU only. Newton-Schulz iterations on several matrices: see flexnet/training/muon.py.
// `values` holds them one after the other, and `sides` (matrices, 2), int64, their shapes.
// `quintic` has the three coefficients of an iteration.
void orthogonalize(Context, In sides, In quintic, int iterations, Out values);

// CPU only. One stage of inference, a tile of rows at a time. flexnet/ops/fused.py has the
// formula. A matrix of weights has its bias as a last row, and any array but one result may be
// absent. `out` may be `base`.
void fused_stage(Context, In base, In inputs, In entry, In source, In indices, In starts,
                 In positions, In mixing, In guide, In first, In second, bool rectify, In exit,
                 Out out, Out next);

// CPU only. LowLightNet's tone curve and denoiser, from 8- or 16-bit `pixels` (H, W, 3) to 16 bits.
// Each pixel reads 1 / gain from `inverse_gains` (Gh, Gw, D), at the root of its brightest colour.
// `weights` are those of `Denoiser.layers`, one after the other, for a denoiser of that `width`.
void denoise_pixels(Context, In pixels, In inverse_gains, In weights, int width, Out out);

// CPU only. `images` (H, W, C, N) through `filter` (Kh, Kw, C, O) to `out` (H', W', O, N).
// `steps` (3, 2), int64, has the strides, the padding at the top and left, and the dilations.
void conv2d(Context, In images, In filter, In steps, bool rectify, Out out);

}  // namespace flexnet
