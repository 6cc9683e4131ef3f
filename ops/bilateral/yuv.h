// Between a video's planes and RGB pixels (H, W, 3), all of 8 bits or all of 16. CPU only.
//
// The rows of a plane may be padded. A shift of 1 halves the chroma along that axis, which is even.
// `matrix` (3, 4) maps the levels of one side, and a 1, to those of the other.
#pragma once

#include "common/array.h"

namespace flexnet {

void planes_to_rgb(Context, In luma, In blue, In red, int shift_x, int shift_y, In matrix, Out rgb);

// A chroma sample is the mean over its pixels. No level exceeds `top`.
void rgb_to_planes(Context, In rgb, int shift_x, int shift_y, In matrix, int top, Out luma,
                   Out blue, Out red);

}  // namespace flexnet
