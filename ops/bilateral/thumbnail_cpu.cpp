// Area means of integer pixels, in one pass over them.
#include <algorithm>

#include "bilateral/bilateral.h"
#include "common/parallel.h"
#include "common/simd.h"

namespace flexnet {
namespace {

// The pixels along one axis that fall into `cell` of `cells`, and each one's share of it.
struct Span {
  int64_t cell, cells, length, first, end;

  Span(int64_t cell, int64_t cells, int64_t length)
      : cell(cell),
        cells(cells),
        length(length),
        first(cell * length / cells),
        end(ceil_div((cell + 1) * length, cells)) {}

  float share(int64_t pixel) const {
    const int64_t from = greater(cell * length, pixel * cells);
    return float(lesser((cell + 1) * length, (pixel + 1) * cells) - from) / length;
  }
};

// `sums` (values) of the rows in `span`, four at a time.
template <class Pixel>
void sum_rows(const Pixel* pixels, int64_t values, Span span, float* sums) {
  std::fill_n(sums, values, 0.f);
  for (int64_t y = span.first; y < span.end; y += 4) {
    const Pixel* rows[4];
    float shares[4];
    for (int i = 0; i < 4; ++i) {
      rows[i] = pixels + lesser(y + i, span.end - 1) * values;
      shares[i] = y + i < span.end ? span.share(y + i) : 0;
    }
#pragma omp simd
    for (int64_t x = 0; x < values; ++x) {
      sums[x] += (shares[0] * rows[0][x] + shares[1] * rows[1][x]) +
                 (shares[2] * rows[2][x] + shares[3] * rows[3][x]);
    }
  }
}

}  // namespace

void thumbnail(Context context, In pixels, Out out) {
  const int64_t height = pixels.shape[0], width = pixels.shape[1], size = out.shape[1];
  std::vector<Span> columns;
  std::vector<float> shares;
  for (int64_t cell = 0; cell < size; ++cell) {
    const Span span = columns.emplace_back(cell, size, width);
    for (int64_t x = span.first; x < span.end; ++x) shares.push_back(span.share(x));
  }
  float* planes = out.as<float>();
  with_pixel(pixels, [&](auto zero) {
    using Pixel = decltype(zero);
    parallel_for(context, size, 8, [&](int64_t begin, int64_t end) {
      Buffer<float> sums(3 * width + 1);
      for (int64_t row = begin; row < end; ++row) {
        sum_rows(pixels.as<Pixel>(), 3 * width, Span(row, size, height), sums.data());
        const float* share = shares.data();
        for (const Span& span : columns) {
          Vec<float, 4> mean{};
          for (int64_t x = span.first; x < span.end; ++x) {
            mean += *share++ * load<float, 4>(&sums[3 * x]);
          }
          for (int c = 0; c < 3; ++c) {
            planes[(c * size + row) * size + span.cell] = mean[c] / Pixel(-1);
          }
        }
      }
    });
  });
}

}  // namespace flexnet
