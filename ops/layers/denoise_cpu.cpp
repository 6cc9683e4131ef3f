// The U-Net of flexnet/models/denoiser.py, row by row down a strip of the photo. A layer makes a
// row when the next one asks for it, so features stay in cache and few are made twice.
#include <cmath>

#include "bilateral/coordinates.h"
#include "common/parallel.h"
#include "layers/layers.h"
#include "layers/row_conv_cpu.h"

namespace flexnet {
namespace {

constexpr int kReach = 40, kStride = 8;  // as in denoiser.py
constexpr int64_t kMostColumns = 1024, kMostRows = 1024;

enum Layer {
  kEnter,
  kDown0,
  kDown1,
  kCoarse,
  kUp0,
  kMiddle,
  kUp1,
  kFine,
  kLeave,
  kLinear,
  kLayers
};

struct Network {
  RowConv layers[kLayers];

  Network(In weights, int w)
      : layers{{4, 2, 3, w, true, nullptr},          {3, 2, w, 2 * w, true, nullptr},
               {3, 2, 2 * w, 3 * w, true, nullptr},  {3, 1, 3 * w, 3 * w, true, nullptr},
               {1, 1, 3 * w, 2 * w, false, nullptr}, {3, 1, 2 * w, 2 * w, true, nullptr},
               {1, 1, 2 * w, w, false, nullptr},     {3, 1, w, w, true, nullptr},
               {1, 1, w, 12, false, nullptr},        {4, 2, 3, 12, false, nullptr}} {
    const float* next = weights.as<float>();
    for (RowConv& layer : layers) layer.weights = next, next = layer.end();
    if (next - weights.as<float>() != weights.shape[0]) {
      throw std::invalid_argument("these are not the weights of a denoiser of that width");
    }
  }
};

// The photo's columns from `left` on, after the tone curve, less 0.5. Its last pixels repeat.
template <class Pixel>
class Toner {
 public:
  Toner(In pixels, In grid, int64_t left, int64_t width)
      : pixels_(pixels),
        grid_(grid),
        left_(left),
        width_(width),
        count_(lesser(width, pixels.shape[1] - left)),
        depth_(int(grid.shape[2])),
        slab_((grid.shape[1] + 1) * depth_ + 1),
        x_fractions_(count_),
        inverses_(count_),
        x_starts_(count_) {
    const auto axis = Axis<double>::of_pixels(pixels.shape[1], grid.shape[1], false);
    for (int64_t x = 0; x < count_; ++x) {
      const Tap<double> tap = axis.tap(double(left + x));
      x_starts_[x] = tap.cell * depth_, x_fractions_[x] = float(tap.fraction);
    }
  }

  void make_row(int64_t y, float* __restrict values) {
    y = lesser(y, pixels_.shape[0] - 1);
    blend(y);
    const Pixel* levels = pixels_.as<Pixel>() + (y * pixels_.shape[1] + left_) * 3;
    const int count = int(count_), depth = depth_;
    const auto z_axis = Axis<float>::of_guide(depth, false);
    const float *slab = slab_.data(), *x_fractions = x_fractions_.data();
    const int32_t* x_starts = x_starts_.data();
    float* inverses = inverses_.data();
#pragma omp simd
    for (int i = 0; i < 3 * count; ++i) values[i] = levels[i] * (1.f / Pixel(-1));
#pragma omp simd
    for (int x = 0; x < count; ++x) {
      const float brightest = greater(greater(values[3 * x], values[3 * x + 1]), values[3 * x + 2]);
      const Tap<float> z = z_axis.tap(std::sqrt(brightest));
      const int at = x_starts[x] + z.cell;
      const float near = slab[at] + x_fractions[x] * (slab[at + depth] - slab[at]);
      const float far = slab[at + 1] + x_fractions[x] * (slab[at + depth + 1] - slab[at + 1]);
      inverses[x] = near + z.fraction * (far - near);
    }
#pragma omp simd
    for (int x = 0; x < count; ++x) {
      FLEXNET_UNROLL for (int c = 0; c < 3; ++c) {
        const float value = values[3 * x + c];
        values[3 * x + c] = value / (value + inverses[x] * (1 - value)) - 0.5f;
      }
    }
    for (int64_t i = 3 * count_; i < 3 * width_; ++i) values[i] = values[i - 3];
  }

 private:
  void blend(int64_t y) {
    const auto tap =
        Axis<double>::of_pixels(pixels_.shape[0], grid_.shape[0], false).tap(double(y));
    const int64_t size = grid_.shape[1] * depth_;
    const float* upper = grid_.as<float>() + tap.cell * size;
    const float* lower = tap.cell + 1 < grid_.shape[0] ? upper + size : upper;
    const float share = float(tap.fraction);
    for (int64_t i = 0; i < size; ++i) slab_[i] = upper[i] + share * (lower[i] - upper[i]);
  }

  In pixels_, grid_;
  int64_t left_, width_, count_;
  int depth_;
  Buffer<float> slab_, x_fractions_, inverses_;
  Buffer<int32_t> x_starts_;
};

template <class Pixel>
class Strip {
 public:
  // `height` and `width` are multiples of kStride.
  Strip(const Network& network, Toner<Pixel> toner, int64_t height, int64_t width)
      : layers_(network.layers), toner_(std::move(toner)), toned_(height, width, 3, 48) {
    constexpr int kShrinking[kLayers] = {2, 4, 8, 8, 8, 4, 4, 2, 2, 2};
    for (int at = 0; at < kLayers; ++at) {
      const int kept = at == kEnter ? 24 : at == kDown0 ? 12 : 4;  // these two skip levels
      results_.emplace_back(height / kShrinking[at], width / kShrinking[at], layers_[at].outputs,
                            kept);
    }
    for (const Layer skip : {kDown0, kEnter}) {
      joined_.emplace_back(results_[skip].height, results_[skip].width, results_[skip].channels, 4);
    }
  }

  // The `count` pixels of row y from `first` on, which is even.
  void write(int64_t y, int64_t first, int64_t count, uint16_t* out) {
    const float *deep = row<kLeave>(y / 2) + y % 2 * 6, *linear = row<kLinear>(y / 2) + y % 2 * 6;
    changes_.resize(3 * count + 8);
    float* changes = changes_.data();
    for (int64_t x = 0; x < count; x += 2) {  // 6 of the 8 values belong to these two pixels
      const int64_t at = (first + x) * 6;
      store(changes + 3 * x, load<float, 4>(deep + at) + load<float, 4>(linear + at));
      store(changes + 3 * x + 4, load<float, 4>(deep + at + 4) + load<float, 4>(linear + at + 4));
    }
    const float* own = toned(y) + 3 * first;
#pragma omp simd
    for (int64_t i = 0; i < 3 * count; ++i) {
      out[i] = uint16_t(int(lesser(greater(own[i] + 0.5f + changes[i], 0.f), 1.f) * 65535 + 0.5f));
    }
  }

 private:
  const float* toned(int64_t y) {
    return toned_.get(y, [&](float* target) { toner_.make_row(y, target); });
  }

  // A layer's result at twice the size, plus that of the layer on the way down.
  template <int kUp, int kSkip>
  const float* joined(int64_t y) {
    RecentRows& rows = joined_[kSkip == kEnter];
    return rows.get(y, [&](float* target) {
      const float *coarse = row<kUp>(y / 2), *fine = row<kSkip>(y);
      const int64_t channels = rows.channels;
      channel_blocks<float, 1>(channels, [&](auto, int64_t c, auto lanes) FLEXNET_INLINED {
        for (int64_t x = 0; x < rows.width; ++x) {
          const auto sum = load_some(fine + x * channels + c, lanes) +
                           load_some(coarse + x / 2 * channels + c, lanes);
          store_some(target + x * channels + c, sum, lanes);
        }
      });
    });
  }

  template <int kLayer>
  const float* input_of(int64_t y) {
    if constexpr (kLayer == kEnter || kLayer == kLinear) {
      return toned(y);
    } else if constexpr (kLayer == kMiddle) {
      return joined<kUp0, kDown0>(y);
    } else if constexpr (kLayer == kFine) {
      return joined<kUp1, kEnter>(y);
    } else {
      return row<kLayer - 1>(y);
    }
  }

  template <int kLayer>
  const float* row(int64_t y) {
    RecentRows& rows = results_[kLayer];
    return rows.get(y, [&](float* target) {
      auto source = [&](int64_t at) { return input_of<kLayer>(at); };
      layers_[kLayer].make_row(source, y, rows.width, target);
    });
  }

  const RowConv* layers_;
  Toner<Pixel> toner_;
  RecentRows toned_;
  std::vector<RecentRows> results_, joined_;
  Buffer<float> changes_;
};

int64_t rounded_up(int64_t length) { return ceil_div(length, kStride) * kStride; }

}  // namespace

void denoise_pixels(Context context, In pixels, In inverse_gains, In weights, int width, Out out) {
  const Network network(weights, width);
  const int64_t rows = pixels.shape[0], columns = pixels.shape[1];
  const int64_t across = ceil_div(columns, kMostColumns);
  const int64_t wanted = ceil_div(across * ceil_div(rows, kMostRows), context.threads);
  const int64_t down = ceil_div(wanted * context.threads, across);  // so that all threads have work
  const int64_t piece_columns = rounded_up(ceil_div(columns, across));
  const int64_t piece_rows = rounded_up(greater<int64_t>(ceil_div(rows, down), 2 * kReach));
  with_pixel(pixels, [&](auto zero) {
    using Pixel = decltype(zero);
    parallel_for(context, across * ceil_div(rows, piece_rows), 1, [&](int64_t piece, int64_t) {
      const int64_t first = piece % across * piece_columns, top = piece / across * piece_rows;
      if (first >= columns) return;
      const int64_t left = greater<int64_t>(first - kReach, 0);
      const int64_t seen = lesser(first + piece_columns + kReach, rounded_up(columns)) - left;
      Strip<Pixel> strip(network, {pixels, inverse_gains, left, seen}, rounded_up(rows), seen);
      for (int64_t y = top; y < lesser(top + piece_rows, rows); ++y) {
        strip.write(y, first - left, lesser(piece_columns, columns - first),
                    out.as<uint16_t>() + (y * columns + first) * 3);
      }
    });
  });
}

}  // namespace flexnet
