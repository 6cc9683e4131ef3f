// The network, which sees only a thumbnail. A picture is {size, planes}: square Float32Arrays.

const sum = (values) => values.reduce((a, b) => a + b, 0);
const mean = (values) => sum(values) / values.length;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const mapped = ({ size, planes }, change) => ({ size, planes: planes.map((p) => p.map(change)) });
const rectified = (picture) => mapped(picture, (v) => Math.max(v, 0));
const single = (values) => ({ size: 1, planes: values.map((v) => Float32Array.of(v)) });

function logOdds(value) {
  const held = clamp(value, 1e-3, 1 - 1e-3);
  return Math.log(held / (1 - held));
}

/** The tensors of a safetensors file, by name, and the settings in its metadata. */
function readWeights(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length)));
  const { __metadata__: metadata, ...entries } = header;
  const weights = {};
  for (const [name, { shape, data_offsets: ends }] of Object.entries(entries)) {
    const bytes = buffer.slice(8 + length + ends[0], 8 + length + ends[1]);
    weights[name] = { shape, data: new Float32Array(bytes) };
  }
  return { weights, settings: JSON.parse(metadata.settings) };
}

/** For each of `size` cells along `length` pixels: its pixels, each with its share of the cell. */
function overlaps(size, length) {
  return times(size, (cell) => {
    const [from, to] = [(cell * length) / size, ((cell + 1) * length) / size];
    return times(Math.ceil(to) - Math.floor(from), (i) => {
      const pixel = Math.floor(from) + i;
      return [pixel, (Math.min(to, pixel + 1) - Math.max(from, pixel)) / (to - from)];
    });
  });
}

/** Exact means over areas. A browser's own scaling differs from what the network learnt on. */
function thumbnailOf({ width, height, row: rowAt }, size) {
  const planes = times(3, () => new Float32Array(size * size));
  const [columns, row] = [overlaps(size, width), new Float32Array(4 * width)];
  overlaps(size, height).forEach((rows, y) => {
    row.fill(0);
    for (const [source, share] of rows) {
      const line = rowAt(source);
      for (let i = 0; i < row.length; i++) row[i] += share * line[i];
    }
    columns.forEach((pixels, x) => {
      for (const [source, share] of pixels) {
        for (let c = 0; c < 3; c++) planes[c][y * size + x] += (share * row[4 * source + c]) / 255;
      }
    });
  });
  return { size, planes };
}

/** A convolution or, on a picture of one pixel, a linear layer. A stride pads only at the end. */
function layer(weights, name, input, stride = 1) {
  const { shape, data } = weights[`${name}.weight`];
  const [outputs, inputs, taps = 1] = shape;
  const [size, pad] = [Math.floor(input.size / stride), stride === 1 ? taps >> 1 : 0];
  const planes = times(outputs, (o) => {
    const plane = new Float32Array(size * size).fill(weights[`${name}.bias`]?.data[o] ?? 0);
    for (let i = 0; i < inputs * taps * taps; i++) {
      const [source, weight] = [input.planes[Math.floor(i / taps / taps)], data[o * inputs * taps * taps + i]];
      const [down, right] = [(Math.floor(i / taps) % taps) - pad, (i % taps) - pad];
      const end = (shift) => Math.min(size, Math.ceil((input.size - shift) / stride));
      const [rows, columns] = [end(down), end(right)];
      for (let y = Math.max(0, -down); y < rows; y++) {
        const start = (y * stride + down) * input.size + right;
        for (let x = Math.max(0, -right); x < columns; x++) {
          plane[y * size + x] += weight * source[start + x * stride];
        }
      }
    }
    return plane;
  });
  return { size, planes };
}

/** Each plane, through the matrix `weightOf(to, from)` along both axes. Its rows are normalised. */
function filtered({ size: length, planes }, size, weightOf) {
  const taps = times(size, (to) => {
    const row = times(length, (from) => weightOf(to, from));
    const total = sum(row);
    return row.map((weight, from) => [from, weight / total]).filter((tap) => tap[1] > 1e-7);
  });
  const turned = (plane, width) => {
    const result = new Float32Array(width * size);
    taps.forEach((row, to) => {
      for (const [from, weight] of row) {
        for (let i = 0; i < width; i++) result[i * size + to] += weight * plane[from * width + i];
      }
    });
    return result;
  };
  return { size, planes: planes.map((plane) => turned(turned(plane, length), size)) };
}

const blurred = (picture, width) => filtered(picture, picture.size, (a, b) => Math.exp(-0.5 * ((a - b) / width) ** 2));

/** Bilinearly, to a larger size. */
function resized(picture, size) {
  const placeOf = (to) => clamp(((to + 0.5) * picture.size) / size - 0.5, 0, picture.size - 1);
  return filtered(picture, size, (to, from) => Math.max(0, 1 - Math.abs(placeOf(to) - from)));
}

/** For each of size x size cells, the histogram of `values`. An even one is all 1. */
function histograms(values, size, bins) {
  const length = Math.sqrt(values.length);
  const step = length / size;
  const planes = times(bins, () => new Float32Array(size * size));
  values.forEach((value, i) => {
    const place = clamp(value, 0, 1) * (bins - 1);
    const bin = Math.min(Math.floor(place), bins - 2);
    const cell = Math.floor(i / length / step) * size + Math.floor((i % length) / step);
    planes[bin][cell] += ((1 + bin - place) * bins) / step ** 2;
    planes[bin + 1][cell] += ((place - bin) * bins) / step ** 2;
  });
  return planes;
}

/** Histograms of `fineBins` planes each, as histograms of `bins`. */
function merged({ size, planes }, fineBins, bins) {
  const coarse = times((planes.length / fineBins) * bins, () => new Float32Array(size * size));
  planes.forEach((plane, at) => {
    const place = ((at % fineBins) * (bins - 1)) / (fineBins - 1);
    for (let bin = Math.floor(place); bin <= Math.ceil(place); bin++) {
      const target = coarse[Math.floor(at / fineBins) * bins + bin];
      const share = ((1 - Math.abs(place - bin)) * bins) / fineBins;
      for (let cell = 0; cell < plane.length; cell++) target[cell] += share * plane[cell];
    }
  });
  return { size, planes: coarse };
}

/** What tone curves that follow the local histograms add to the first grid's matrices. */
function localTones(weights, toned, { size, bins, fineSize, fineBins, widths, cap, greyScale }) {
  const [red, green, blue] = toned.planes;
  const joined = (pictures) => ({ size, planes: pictures.flatMap((each) => each.planes) });
  const grey = red.map((value, i) => (value + green[i] + blue[i]) / 3);
  const brightest = red.map((value, i) => Math.max(value, green[i], blue[i]));
  const counted = (size, bins) => ({ size, planes: [grey, brightest].flatMap((each) => histograms(each, size, bins)) });
  const [counts, fine] = [counted(size, bins), counted(fineSize, fineBins)];
  const whole = widths.map((w) => blurred(counts, w));
  const capped = widths.map((w) => {
    const cut = mapped(blurred(fine, (w * fineSize) / size), (v) => Math.min(v, cap));
    return resized(merged(cut, fineBins, bins), size);
  });
  const greyPlanes = [counts, ...whole].flatMap((each) => each.planes.slice(0, bins));
  const greys = mapped({ size, planes: greyPlanes }, (v) => greyScale * (v - 1));
  const hidden = rectified(layer(weights, "tones.hidden", greys));
  const amounts = layer(weights, "tones.leave", joined([greys, hidden]));
  const around = joined(whole.flatMap((each, at) => [each, capped[at]]));
  layer(weights, "tones.equalising", around).planes.forEach((plane, at) => {
    plane.forEach((value, cell) => (amounts.planes[at][cell] += value));
  });
  return layer(weights, "tones.basis", amounts);
}

/** The cubic of each colour: 20 terms, each with its red, green and blue. */
function lookOf(weights, { planes }) {
  const means = planes.map(mean);
  const spreads = planes.map((p, c) => Math.sqrt(mean(p.map((v) => (v - means[c]) ** 2)) + 1e-8));
  const [lows, highs] = [Math.min, Math.max].map((pick) => planes.map((p) => p.reduce((a, b) => pick(a, b))));
  const [level, contrast] = [mean(means), mean(spreads)];
  const lines = [
    (c) => [means[c], 0.2 / (spreads[c] + 0.02)],
    (c) => [lows[c], 1 / (highs[c] - lows[c] + 0.05)],
    (c) => [0, 0.5 / (means[c] + 0.05)],
    () => [0, 0.5 / (level + 0.05)],
    () => [level, 0.2 / (contrast + 0.02)],
    (c) => [means[c], contrast / (spreads[c] + 0.02)],
    () => [0, level],
  ].flatMap((line) => times(3, line));
  const parts = [...lines.map(([origin, slope]) => [-origin * slope, slope]), ...[...means, ...spreads].map((v) => [v, 0])];
  const features = [
    ...times(20, (own) => times(20, (term) => Number(term === own))),
    ...parts.map(([offset, slope], i) => times(20, (term) => (term === 0 ? offset : term === 1 + (i % 3) ? slope : 0))),
  ];
  const [mix, bounds, count] = [weights["look.weights"].data, weights["look.bounds"].data, features.length];
  return Float32Array.from({ length: 60 }, (_, i) => {
    const [term, c] = [Math.floor(i / 3), i % 3];
    const held = (f) => clamp(features[f][term], bounds[20 * f + term], bounds[20 * (count + f) + term]);
    return sum(times(count, (f) => mix[c * count + f] * held(f)));
  });
}

function matricesOf(weights, settings, picture, means) {
  let features = picture;
  for (let i = 1; weights[`splat.${i}.weight`]; i += 3) {
    features = rectified(layer(weights, `splat.${i}`, features, 2));
  }
  let scene = features;
  for (const name of ["scene.1", "scene.4"]) scene = rectified(layer(weights, name, scene, 2));
  scene = single(settings.pooling ? scene.planes.map(mean) : scene.planes.flatMap((p) => [...p]));
  for (const name of ["scene.8", "scene.10"]) scene = rectified(layer(weights, name, scene));
  const parts = [layer(weights, "scene.12", scene)];
  if (settings.autoExposure) parts.push(layer(weights, "brightness", single(means.map((v) => logOdds(v) / 2))));
  const fused = layer(weights, "local.2", rectified(layer(weights, "local.0", features)));
  fused.planes = fused.planes.map((plane, c) => {
    const shift = sum(parts.map((part) => part.planes[c][0]));
    return plane.map((v) => Math.max(v + shift, 0));
  });
  return layer(weights, "matrices", fused);
}

/** The shader's `gain`, `look` and a grid for each level, of `size` x `size` x `depth` cells.
 * `photo.row(y)` gives RGBA from 0 to 255, in the model's colour space. */
function planFor({ weights, settings }, photo) {
  const thumbnail = thumbnailOf(photo, settings.thumbnailSize);
  const [means, [slope, intercept]] = [thumbnail.planes.map(mean), weights.exposure.data];
  const usualLogGain = (level) => slope * logOdds(level) + intercept;
  const dark = settings.lowLight && lowLightGains(thumbnail, usualLogGain, settings.lowLight);
  const gain = dark?.gain ?? (settings.autoExposure ? Math.exp(usualLogGain(mean(means))) : 1);
  const toned = mapped(thumbnail, (v, i) => toneCurve(v, dark ? dark.gains[i] : gain));
  let values = matricesOf(weights, settings, settings.autoExposure ? mapped(toned, (v) => 2 * v - 1) : toned, means);
  const tones = settings.tones && localTones(weights, toned, settings.tones);
  if (tones) values = resized(values, tones.size);
  const { depth, identityStart } = settings;
  const [size, perCell] = [values.size, 12 * depth];
  const shares = dark && gridShares(dark, toned, size, depth, settings.lowLight);
  const grids = times(settings.levels, (level) =>
    Float32Array.from({ length: size * size * perCell }, (_, i) => {
      const [cell, entry] = [Math.floor(i / perCell), i % perCell];
      const value = values.planes[level * perCell + entry][cell];
      if (!identityStart) return value;
      const share = shares?.[Math.floor(entry / 12)][cell] ?? weights["look.grid_share"]?.data[0] ?? 1;
      if (level > 0) return share * 0.3 * value;
      const isDiagonal = (entry % 12) % 5 === 0;
      return share * (0.3 * value + (tones ? tones.planes[entry][cell] : 0)) + isDiagonal;
    }),
  );
  const plan = { gain, look: weights["look.weights"] && lookOf(weights, toned), grids, size, depth };
  if (!dark) return plan;
  const told = toldToDenoiser(weights, photo, gain, settings.lowLight);
  return { ...plan, inverseGains: dark.inverseGains, noiseLevel: told.level, denoising: told.share * dark.share };
}
