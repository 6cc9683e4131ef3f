// The layers of FlexConvNet, fused so that each reads its rows once.
//
// A gradient of weights is summed into `partials`, whose first axis divides the rows into parts.
// It arrives zeroed, and the caller adds the parts up, so that no sum depends on scheduling.
#pragma once

#include "common/array.h"

namespace flexnet {

// A depthwise flex-convolution of a cloud's own 3-D neighbourhoods `table` (N, K), plus each
// neighbourhood's maximum, less the row's own value. `theta` is (3, C) and `bias` (C).
// `argmax` (N, C) gets the source row of each maximum, as in pooling/pooling.h.
void flex_mix(Context, In rows, In positions, In table, In theta, In bias, Out out, Out argmax);

// CPU only. Takes the reversed graph. `partials` is (parts, 4, C): theta's rows, then the bias.
void flex_mix_backward(Context, In grad, In rows, In positions, In argmax, In indices, In starts,
                       In theta, In bias, Out grad_rows, Out partials);

// CUDA only. Adds the share of the maximum and the own value to the convolution's `grad_rows`.
void flex_mix_maximum_backward(Context, In grad, In argmax, In indices, In starts, Out grad_rows);

// CPU only. out (N, O) = rows (N, I) times weights (I, O), plus any `bias`; then ReLU, if asked.
void linear(Context, In rows, In weights, In bias, bool rectify, Out out);

// CPU only. `weights` is (O, I) here, and `rectified` the result if ReLU made it. `grad_rows` may
// be absent. `partials` is (parts, O, I), and `bias_partials`, unless absent, (parts, O).
void linear_backward(Context, In grad, In rows, In weights, In rectified, Out grad_rows,
                     Out partials, Out bias_partials);

// CPU only. Batch norm of `rows` (N, C) by their own statistics, added to any `base`.
// `moments` (2, C) gets their mean and biased variance.
void batch_norm(Context, In rows, In base, In weight, In bias, double eps, Out out, Out moments);

// CPU only. `sums` (2, C) gets the gradients of the weight and the bias.
void batch_norm_backward(Context, In grad, In rows, In weight, In moments, double eps,
                         Out grad_rows, Out sums);

// CPU only. One stage of inference, a tile of rows at a time. flexnet/ops/fused.py has the
// formula. A matrix of weights has its bias as a last row, and any array but one result may be
// absent. `out` may be `base`.
void fused_stage(Context, In base, In inputs, In entry, In source, In indices, In starts,
                 In positions, In mixing, In guide, In first, In second, bool rectify, In exit,
                 Out out, Out next);

// CPU only. `images` (H, W, C, N) through `filter` (Kh, Kw, C, O) to `out` (H', W', O, N).
// `steps` (3, 2), int64, has the strides, the padding at the top and left, and the dilations.
void conv2d(Context, In images, In filter, In steps, bool rectify, Out out);

}  // namespace flexnet
