#include <algorithm>
#include <memory>

#include "common/parallel.h"
#include "common/simd.h"
#include "sampling/cells.h"
#include "sampling/sampling.h"

namespace flexnet {
namespace {

constexpr int kAxisBits = 21;
constexpr uint64_t kMixer = 0x9e3779b97f4a7c15u;

int slot_bits(int64_t rows) {
  int bits = 4;
  while ((int64_t{1} << bits) < 2 * rows) ++bits;
  return bits;
}

// Packs each cell, counted from the first point's, into a key. False if one does not fit.
template <class T, int kDims>
bool pack_keys(Context context, const T* points, int64_t n, T size, uint64_t* keys) {
  constexpr int kBatch = 96;  // values; a whole number of points and of vectors
  constexpr T kHalf = 1 << (kAxisBits - 1);
  T origin[kBatch];
  for (int i = 0; i < kBatch; ++i) origin[i] = std::floor(points[i % kDims] / size);
  std::atomic<bool> all_fit{true};
  parallel_for(context, n, 256 * kBatch, [&](int64_t begin, int64_t end) {
    int fits = 1;
    for (int64_t first = begin; first < end; first += kBatch / kDims) {
      const int values = int(lesser<int64_t>(kBatch, (end - first) * kDims));
      const T* batch = points + first * kDims;
      int32_t cells[kBatch];
#pragma omp simd reduction(& : fits)
      for (int i = 0; i < values; ++i) {
        const T cell = std::floor(batch[i] / size) - origin[i];
        const bool is_near = std::abs(cell) < kHalf;
        fits &= is_near, cells[i] = int32_t((is_near ? cell : 0) + kHalf);
      }
      for (int i = 0; i < values / kDims; ++i) {
        uint64_t key = 0;
        for (int d = 0; d < kDims; ++d) key |= uint64_t(cells[i * kDims + d]) << d * kAxisBits;
        keys[first + i] = key;
      }
    }
    if (!fits) all_fit = false;
  });
  return all_fit;
}

// Each thread owns some squares of 32 x 32 cells, and so needs no atomics.
void leaders_by_keys(Context context, const uint64_t* keys, int64_t n, int32_t start,
                     int32_t* leaders) {
  constexpr int kBatch = 256;  // slots are fetched a batch before they are probed
  constexpr uint64_t kSquare = ((1 << kAxisBits) - 32) * ((uint64_t{1} << kAxisBits) + 1);
  const uint64_t owners = n < 65536 ? 1 : lesser(context.threads, 8);
  auto owner_of = [=](uint64_t key) { return ((key & kSquare) * kMixer >> 32) * owners >> 32; };
  parallel_for(context, owners, 1, [=](int64_t owner, int64_t) {
    int64_t owned = owners == 1 ? n : 0;
    for (int64_t i = 0; owners > 1 && i < n; ++i) owned += owner_of(keys[i]) == uint64_t(owner);
    const int bits = slot_bits(owned);
    std::vector<int32_t> table(size_t{1} << bits, -1);
    for (int64_t first = 0; first < n; first += kBatch) {
      int32_t rows[kBatch];
      uint32_t slots[kBatch];
      int count = 0;
      for (int64_t i = first; i < lesser(n, first + kBatch); ++i) {
        rows[count] = int32_t(i), count += owner_of(keys[i]) == uint64_t(owner);
      }
      for (int i = 0; i < count; ++i) {
        const uint64_t hash = keys[rows[i]] * kMixer;
        slots[i] = uint32_t((hash ^ hash >> 32) * kMixer >> (64 - bits));
        __builtin_prefetch(&table[slots[i]]);
      }
      for (int i = 0; i < count; ++i) {
        const int32_t row = rows[i];
        size_t slot = slots[i];
        // A free slot leads to the row itself, so only a collision takes a branch.
        int32_t held = table[slot] < 0 ? row : table[slot];
        while (keys[held] != keys[row]) {
          slot = (slot + 1) & (table.size() - 1), held = table[slot] < 0 ? row : table[slot];
        }
        table[slot] = held, leaders[row] = start + held;
      }
    }
  });
}

// The quick way, for finite points in two or three dimensions that span under a million cells.
template <class T>
bool quick_leaders(Context context, In points, In offsets, T size, int32_t* leaders) {
  const int64_t clouds = offsets.shape[0] - 1, *starts = offsets.as<int64_t>();
  const int64_t dims = points.shape[1];
  if (dims != 2 && dims != 3) return false;
  const auto pack = dims == 2 ? pack_keys<T, 2> : pack_keys<T, 3>;
  const Context within{clouds > 1 ? 1 : context.threads, 0};
  std::atomic<bool> all_fit{true};
  parallel_for(context, clouds, 1, [&](int64_t cloud, int64_t) {
    const int64_t start = starts[cloud], n = starts[cloud + 1] - start;
    if (n == 0) return;
    const std::unique_ptr<uint64_t[]> keys(new uint64_t[n]);
    if (pack(within, points.as<T>() + start * dims, n, size, keys.get())) {
      leaders_by_keys(within, keys.get(), n, int32_t(start), leaders + start);
    } else {
      all_fit = false;
    }
  });
  return all_fit;
}

// Looks the 3 x 3 blocks of one cloud up in a raster. False if that would be mostly empty.
template <class T>
bool blocks_by_raster(Context context, const T* points, int64_t n, T size, int32_t start,
                      int32_t* leaders) {
  const std::unique_ptr<uint64_t[]> keys(new uint64_t[n]);
  if (!pack_keys<T, 2>(context, points, n, size, keys.get())) return false;
  auto x_of = [&](int64_t i) { return int64_t(keys[i] & ((1 << kAxisBits) - 1)); };
  auto y_of = [&](int64_t i) { return int64_t(keys[i] >> kAxisBits); };
  int64_t left = x_of(0), right = left, bottom = y_of(0), top = bottom;
  for (int64_t i = 0; i < n; ++i) {
    left = lesser(left, x_of(i)), right = greater(right, x_of(i));
    bottom = lesser(bottom, y_of(i)), top = greater(top, y_of(i));
  }
  const int64_t width = right - left + 3, height = top - bottom + 3;  // with an empty rim
  if (width * height > 32 * n + 1024) return false;
  std::vector<int32_t> raster(width * height, -1);
  auto corner_of = [&](int64_t i) { return (x_of(i) - left) * height + y_of(i) - bottom; };
  for (int64_t i = n - 1; i >= 0; --i) raster[corner_of(i) + height + 1] = start + int32_t(i);
  for_each(context, n, [&](int64_t i) {
    for (int x = 0; x < 3; ++x) {
      std::copy_n(&raster[corner_of(i) + x * height], 3, leaders + 9 * i + 3 * x);
    }
  });
  return true;
}

void leaders_by_table(Context context, In points, In offsets, double size, Out leaders) {
  std::vector<int32_t> slots(size_t{1} << slot_bits(points.shape[0]), -1);
  cell_leaders(context, points, offsets, size, {slots.data(), DType::i32, {int64_t(slots.size())}},
               leaders);
}

}  // namespace

void cell_blocks(Context context, In points, In offsets, double size, Out leaders) {
  const int64_t clouds = offsets.shape[0] - 1, *starts = offsets.as<int64_t>();
  bool is_done = points.shape[1] == 2 && starts[clouds] == points.shape[0];
  for (int64_t cloud = 0; is_done && cloud < clouds; ++cloud) {
    const int64_t start = starts[cloud], n = starts[cloud + 1] - start;
    is_done = n == 0 || with_float(points, [&](auto zero) {
                using T = decltype(zero);
                return blocks_by_raster(context, points.as<T>() + 2 * start, n, T(size),
                                        int32_t(start), leaders.as<int32_t>() + 9 * start);
              });
  }
  if (!is_done) leaders_by_table(context, points, offsets, size, leaders);
}

int64_t voxel_clusters(Context context, In points, In offsets, double size, Out clusters,
                       Out cell_offsets) {
  const int64_t clouds = offsets.shape[0] - 1, *starts = offsets.as<int64_t>();
  int32_t* numbers = clusters.as<int32_t>();
  const bool is_done = with_float(points, [&](auto zero) {
    return quick_leaders(context, points, offsets, decltype(zero)(size), numbers);
  });
  if (!is_done) {
    leaders_by_table(context, points, offsets, size, {numbers, DType::i32, {points.shape[0], 1}});
  }
  int32_t count = 0;
  for (int64_t cloud = 0; cloud < clouds; ++cloud) {
    cell_offsets.as<int64_t>()[cloud] = count;
    for (int64_t row = starts[cloud], end = starts[cloud + 1]; row < end; ++row) {
      const int32_t leader = numbers[row];
      if (leader < 0) continue;
      numbers[row] = count;
      numbers[row] = numbers[leader], count += leader == row;
    }
  }
  return cell_offsets.as<int64_t>()[clouds] = count;
}

}  // namespace flexnet
