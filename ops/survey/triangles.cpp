// Bowyer and Watson's insertion. Points are put on a lattice, where every test is exact.
#include <algorithm>
#include <cmath>
#include <vector>

#include "survey/survey.h"

namespace flexnet {
namespace {

constexpr int kLatticeBits = 30;  // so that a circle's determinant fits in 128 bits

struct Point {
  int32_t x, y;
  bool operator==(Point other) const { return x == other.x && y == other.y; }
};

// Positive if c lies to the left of the line from a to b.
int64_t turn(Point a, Point b, Point c) {
  return int64_t(b.x - a.x) * (c.y - a.y) - int64_t(b.y - a.y) * (c.x - a.x);
}

int64_t dot(Point from, Point a, Point b) {
  return int64_t(a.x - from.x) * (b.x - from.x) + int64_t(a.y - from.y) * (b.y - from.y);
}

bool is_in_circle(Point a, Point b, Point c, Point p) {
  auto term = [p](Point u, Point v, Point w) { return __int128(dot(p, u, u)) * turn(p, v, w); };
  return term(a, b, c) + term(b, c, a) + term(c, a, b) > 0;
}

std::vector<Point> on_lattice(In points) {
  const int64_t count = points.shape[0], width = points.shape[1];
  const double* values = points.as<double>();
  double low[2] = {INFINITY, INFINITY}, extent = 0;
  for (int64_t i = 0; i < 2 * count; ++i) {
    low[i % 2] = lesser(values[i / 2 * width + i % 2], low[i % 2]);
  }
  for (int64_t i = 0; i < 2 * count; ++i) {
    const double offset = values[i / 2 * width + i % 2] - low[i % 2];
    if (!std::isfinite(offset)) throw std::invalid_argument("points must be finite");
    extent = greater(offset, extent);
  }
  // A power of two, so that the points of a regular grid stay on their lines.
  const double scale = std::ldexp(1, kLatticeBits - 1 - std::ilogb(greater(extent, 1e-200)));
  std::vector<Point> lattice(count);
  for (int64_t i = 0; i < count; ++i, values += width) {
    lattice[i] = {int32_t((values[0] - low[0]) * scale), int32_t((values[1] - low[1]) * scale)};
  }
  return lattice;
}

// Triangle t has the edges 3 t to 3 t + 2. Each edge of the hull has a triangle on its outer side
// too, whose third corner is kOutside, so a point beyond the hull needs no case of its own.
class Mesh {
  static constexpr int32_t kOutside = -1;
  struct Edge {
    int32_t start, twin;  // its first corner, and the same edge in the triangle across it
  };
  const std::vector<Point>& points;
  std::vector<Edge> edges;
  int32_t latest = 0;  // the first edge of a triangle near the last point, and within the hull
  std::vector<int32_t> waiting, freed, rim;

  static int32_t next(int32_t edge) { return edge % 3 == 2 ? edge - 2 : edge + 1; }
  int32_t end(int32_t edge) const { return edges[next(edge)].start; }

  bool is_outer(int32_t first) const {
    return (edges[first].start | edges[first + 1].start | edges[first + 2].start) < 0;
  }

  // Whether the triangle that begins with this edge must give way to p.
  bool conflicts(int32_t first, Point p) const {
    auto corner = [&](int32_t edge) { return points[edges[edge].start]; };
    if (!is_outer(first)) {
      return is_in_circle(corner(first), corner(first + 1), corner(first + 2), p);
    }
    while (edges[first].start != kOutside) ++first;
    const Point a = corner(next(first)), b = corner(next(next(first)));
    return turn(a, b, p) > 0 || (turn(a, b, p) == 0 && dot(p, a, b) < 0);
  }

  // Walks to a triangle that holds p, or to an outer one that faces it. -1 if p is a corner.
  int32_t locate(Point p) const {
    int32_t first = latest;
    while (!is_outer(first)) {
      const Point a = points[edges[first].start], b = points[edges[first + 1].start],
                  c = points[edges[first + 2].start];
      const int side = turn(a, b, p) < 0 ? 0 : turn(b, c, p) < 0 ? 1 : turn(c, a, p) < 0 ? 2 : -1;
      if (side < 0) return p == a || p == b || p == c ? -1 : first;
      first = edges[first + side].twin / 3 * 3;
    }
    return first;
  }

  // Lists the triangles that give way, and the edges just outside them, counter-clockwise.
  void open_cavity(int32_t first, Point p) {
    freed.assign({first}), rim.clear(), waiting.assign({first + 2, first + 1, first});
    while (!waiting.empty()) {
      const int32_t across = edges[waiting.back()].twin;
      waiting.pop_back();
      if (conflicts(across / 3 * 3, p)) {
        freed.push_back(across / 3 * 3);
        waiting.push_back(next(next(across))), waiting.push_back(next(across));
      } else {
        rim.push_back(across);
      }
    }
  }

  // Joins `row` to each edge of the rim.
  void fill_cavity(int32_t row) {
    while (freed.size() < rim.size()) freed.push_back(edges.size()), edges.resize(edges.size() + 3);
    for (size_t i = 0; i < rim.size(); ++i) {
      const int32_t first = freed[i], across = rim[i];
      const int32_t before = freed[i ? i - 1 : rim.size() - 1];
      const int32_t after = freed[i + 1 < rim.size() ? i + 1 : 0];
      edges[first] = {end(across), across}, edges[across].twin = first;
      edges[first + 1] = {edges[across].start, after + 2};
      edges[first + 2] = {row, before + 1};
      latest = is_outer(first) ? latest : first;
    }
  }

 public:
  // From one counter-clockwise triangle.
  Mesh(const std::vector<Point>& points, int32_t a, int32_t b, int32_t c) : points(points) {
    edges.reserve(6 * points.size());
    edges.assign({{a, 0}, {b, 0}, {c, 0}});
    rim = {2, 1, 0};
    fill_cavity(kOutside);
  }

  void insert(int32_t row) {
    if (const int32_t first = locate(points[row]); first >= 0) {
      open_cavity(first, points[row]);
      fill_cavity(row);
    }
  }

  int64_t write(int32_t* corners, uint8_t* is_on_hull) const {
    int64_t count = 0;
    for (int32_t first = 0; first < int32_t(edges.size()); first += 3) {
      for (int32_t edge = first; edge < first + 3; ++edge) {
        const int32_t row = edges[edge].start;
        if (!is_outer(first)) {
          corners[count++] = row;
        } else if (row != kOutside) {
          is_on_hull[row] = 1;
        }
      }
    }
    return count / 3;
  }
};

}  // namespace

int64_t triangulate(Context, In points, Out corners, Out is_on_hull) {
  if (points.shape[0] > INT32_MAX / 6) throw std::length_error("too many points to triangulate");
  const std::vector<Point> lattice = on_lattice(points);
  const int32_t count = int32_t(lattice.size());
  int32_t second = 1, third = 2;
  while (second < count && lattice[second] == lattice[0]) third = ++second + 1;
  while (third < count && turn(lattice[0], lattice[second], lattice[third]) == 0) ++third;
  if (third >= count) return 0;  // all on one line
  if (turn(lattice[0], lattice[second], lattice[third]) < 0) std::swap(second, third);
  Mesh mesh(lattice, 0, second, third);
  for (int32_t row = 1; row < count; ++row) mesh.insert(row);
  return mesh.write(corners.as<int32_t>(), is_on_hull.as<uint8_t>());
}

void cover_cells(Context, In points, In corners, int64_t left, int64_t bottom, Out holders) {
  constexpr double kSlack = 1e-7;  // a centre on an edge is in both triangles, and not in neither
  const double* values = points.as<double>();
  const int32_t* rows = corners.as<int32_t>();
  int32_t* cells = holders.as<int32_t>();
  const int64_t height = holders.shape[0], width = holders.shape[1];
  auto within = [](double value, int64_t size) {
    return int64_t(std::clamp<double>(value, 0, size));
  };
  for (int64_t triangle = 0; triangle < corners.shape[0]; ++triangle) {
    double x[3], y[3];  // with the centres of cells at whole numbers
    for (int i = 0; i < 3; ++i) {
      const double* corner = values + rows[3 * triangle + i] * points.shape[1];
      x[i] = corner[0] - left - 0.5, y[i] = corner[1] - bottom - 0.5;
    }
    if (std::max({x[0], x[1], x[2]}) < -1 || std::min({x[0], x[1], x[2]}) > width) continue;
    const int64_t beyond = within(std::max({y[0], y[1], y[2]}) + 1, height);
    for (int64_t row = within(std::ceil(std::min({y[0], y[1], y[2]})), height); row < beyond;
         ++row) {
      double enters = INFINITY, leaves = -INFINITY;
      for (int i = 0, j = 2; i < 3; j = i++) {
        if ((y[i] - row) * (y[j] - row) > 0 || y[i] == y[j]) continue;
        const double cut = x[j] + (x[i] - x[j]) * (y[j] - row) / (y[j] - y[i]);
        enters = lesser(enters, cut), leaves = greater(leaves, cut);
      }
      const int64_t end = within(leaves + 1 + kSlack, width);
      for (int64_t column = within(std::ceil(enters - kSlack), width); column < end; ++column) {
        cells[row * width + column] = int32_t(triangle);
      }
    }
  }
}

}  // namespace flexnet
