// Colour spaces of three curves and a matrix, as nearly every RGB profile is.
// A space is {bytes, toXyz, curves}: its ICC profile, a 3 x 3 matrix, and functions to linear light.

const textOf = (bytes) => new TextDecoder("latin1").decode(bytes);
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
const srgbEncoded = (x) => (x <= 0.0031308 ? 12.92 * x : 1.055 * x ** (1 / 2.4) - 0.055);

function curveOf(tag) {
  const view = viewOf(tag);
  if (textOf(tag.subarray(0, 4)) === "curv") {
    const table = times(view.getUint32(8), (i) => view.getUint16(12 + 2 * i));
    if (table.length < 2) return (x) => x ** ((table[0] ?? 256) / 256);
    return (x) => {
      const place = x * (table.length - 1);
      const at = Math.min(Math.floor(place), table.length - 2);
      return (table[at] + (place - at) * (table[at + 1] - table[at])) / 65535;
    };
  }
  const kind = view.getUint16(8);
  const [g, a = 1, b = 0, c = 0, d = 0, e = 0, f = 0] = times([1, 3, 4, 5, 7][kind], (i) => view.getInt32(12 + 4 * i) / 65536);
  const power = (x) => Math.max(a * x + b, 0) ** g;
  return kind < 3 ? (x) => power(x) + c : (x) => (x >= d ? power(x) + e : c * x + f);
}

/** The space of an ICC profile. It is null for one of another kind, or one that is damaged. */
function spaceOf(bytes) {
  try {
    const [view, tags] = [viewOf(bytes), {}];
    for (let at = 132; at < 132 + 12 * view.getUint32(128); at += 12) {
      const [start, size] = [view.getUint32(at + 4), view.getUint32(at + 8)];
      tags[textOf(bytes.subarray(at, at + 4))] = bytes.subarray(start, start + size);
    }
    const toXyz = times(3, (row) => [..."rgb"].map((c) => viewOf(tags[`${c}XYZ`]).getInt32(8 + 4 * row) / 65536));
    return tags.A2B0 ? null : { bytes, toXyz, curves: [..."rgb"].map((c) => curveOf(tags[`${c}TRC`])) };
  } catch {
    return null;
  }
}

/** From the linear light of one space to that of another, as 9 numbers, row by row. */
function matrixBetween(source, target) {
  const m = (row, column) => target.toXyz[row % 3][column % 3];
  const cofactor = (r, c) => m(r + 1, c + 1) * m(r + 2, c + 2) - m(r + 1, c + 2) * m(r + 2, c + 1);
  const determinant = sum(times(3, (c) => m(0, c) * cofactor(0, c)));
  return times(9, (i) => sum(times(3, (k) => cofactor(k, Math.floor(i / 3)) * source.toXyz[k][i % 3])) / determinant);
}

/** A function from RGBA levels in `source` to floats from 0 to 255 in `target`, which has sRGB's curve. */
function converter(source, target) {
  const [red, green, blue] = source.curves.map((curve) => Float32Array.from({ length: 256 }, (_, i) => curve(i / 255)));
  const byRoot = Float32Array.from({ length: 65536 }, (_, i) => 255 * srgbEncoded((i / 65535) ** 2));
  const m = matrixBetween(source, target);
  return (levels, result = new Float32Array(levels.length)) => {
    for (let i = 0; i < levels.length; i += 4) {
      const r = red[levels[i]], g = green[levels[i + 1]], b = blue[levels[i + 2]];
      for (let c = 0; c < 3; c++) {
        const light = clamp(m[3 * c] * r + m[3 * c + 1] * g + m[3 * c + 2] * b, 0, 1);
        result[i + c] = byRoot[Math.round(65535 * Math.sqrt(light))];
      }
      result[i + 3] = levels[i + 3];
    }
    return result;
  };
}

/** By what they do: there are dozens of profiles that all mean sRGB. */
function isSameSpace(source, target) {
  const levels = [30, 60, 110, 170, 230];
  const probe = levels.flatMap((r) => levels.flatMap((g) => levels.flatMap((b) => [r, g, b, 255])));
  return converter(source, target)(probe).every((value, i) => Math.abs(value - probe[i]) < 1.5);
}

/** Of a photo in Display P3: whether any colour lies outside sRGB, and any such at P3's own limit. */
function gamutOf({ data }, spaces) {
  const linear = times(256, (level) => spaces["display-p3"].curves[0](level / 255));
  const [m, found] = [matrixBetween(spaces["display-p3"], spaces.srgb), { isWide: false, isClipped: false }];
  for (let i = 0; i < data.length && !found.isClipped; i += 4) {
    const r = linear[data[i]], g = linear[data[i + 1]], b = linear[data[i + 2]];
    for (let c = 0; c < 3; c++) {
      if (Math.abs(m[3 * c] * r + m[3 * c + 1] * g + m[3 * c + 2] * b - 0.5) < 0.512) continue;
      found.isWide = true;
      found.isClipped ||= Math.min(r, g, b) === 0 || Math.max(r, g, b) > 0.999;
    }
  }
  return found;
}
