// What a low-light model decides about a photo. flexnet/models/lighting.py and denoiser.py explain
// each step, and their constants come with the weights, as `k`.

const ramp = (value, [from, to]) => clamp((value - from) / (to - from), 0, 1);
const toneCurve = (value, gain) => (gain * value) / (1 + (gain - 1) * value);
const tent = (place, size, cell) => Math.max(0, 1 - Math.abs(clamp(place * size - 0.5, 0, size - 1) - cell));
const depthLevels = (k) => times(k.DEPTH, (z) => logOdds(((z + 0.5) / k.DEPTH) ** 2));

/** The `pick` of the 5 x 5 values around each. */
function pooled(plane, size, pick) {
  const near = (at) => times(5, (step) => clamp(at + step - 2, 0, size - 1));
  return plane.map((_, i) => pick(...near(Math.floor(i / size)).flatMap((y) => near(i % size).map((x) => plane[y * size + x]))));
}

/** The means in `size` x `size` cells, blurred by a Gaussian of that `width`. */
function inCells(picture, size, width) {
  const step = Math.floor(picture.size / size);
  return blurred(filtered(picture, size, (to, from) => Number(Math.floor(from / step) === to)), width);
}

function shadeOf(brightest, grey, size, k) {
  const envelope = pooled(pooled(brightest, size, Math.max), size, Math.min);
  const inShade = envelope.map((value) => ramp(value, k.SHADE));
  const share = mean(inShade);
  const weights = inShade.map((value) => (value + 1e-3) / (share + 1e-3));
  const rows = times(size, (y) => k.SKY_WEIGHT + (1 - k.SKY_WEIGHT) * ramp((y + 0.5) / size, [0, k.SKY_ROWS]));
  const deep = mean(envelope.map((value, i) => ramp(value, k.DEEP_SHADE) * rows[Math.floor(i / size)])) / mean(rows);
  return { weights, mean: mean(grey.map((value, i) => value * weights[i])), share, backlit: ramp(deep, k.BACKLIT), envelope };
}

/** A picture with a plane for each depth. `depths` has each pixel's share in each. */
function excessLight(depths, { envelope }, lift, k) {
  const counts = inCells(depths, Math.floor(depths.size / Math.max(1, Math.floor(depths.size / k.CELLS))), k.REACH_IN_CELLS);
  const levels = depthLevels(k);
  const warped = levels.map((level) => level - (1 - k.LIKENESS) * Math.max(level - k.ALIKE_ABOVE, 0));
  const lit = mean(envelope.map((value) => ramp(value, k.LIT) * ramp(logOdds(value) + lift, k.WASHED_OUT)));
  const ceiling = k.CEILINGS[0] + (k.CEILINGS[1] - k.CEILINGS[0]) * ramp(lit, k.HAS_LIT_PARTS);
  const planes = warped.map((own) => {
    const likeness = warped.map((other) => Math.exp(-0.5 * ((other - own) / k.REACH_IN_LEVEL) ** 2) + (other > own ? k.FROM_BRIGHTER : k.FROM_DARKER));
    return counts.planes[0].map((_, cell) => {
      const weights = likeness.map((alike, z) => alike * counts.planes[z][cell]);
      return sum(weights.map((weight, z) => weight * levels[z])) / sum(weights) - ceiling;
    });
  });
  return { size: counts.size, planes };
}

function heldGain(excess, gain, k) {
  const whole = Math.log(gain);
  return whole - Math.min((k.COMPRESSION * Math.log1p(Math.exp(k.KNEE * (excess + whole)))) / k.KNEE, Math.max(whole, 0));
}

function inverseGains({ size, planes }, gain, k) {
  const levels = depthLevels(k);
  const values = times(size * size, (cell) => {
    const gains = planes.map((plane) => heldGain(plane[cell], gain, k));
    const least = (z) => gains.slice(0, z + 1).map((below, at) => below - (1 - k.LEAST_SLOPE) * (levels[z] - levels[at]));
    return levels.map((_, z) => Math.exp(-Math.max(...least(z))));
  });
  return { values: Float32Array.from(values.flat()), size, depth: k.DEPTH };
}

/** The shade's `gain`, the thumbnail's `gains`, the grid of `inverseGains`, and the `share` of
 * the denoiser and the grid. `isLit` has a value for each of the thumbnail's pixels. */
function lowLightGains({ size, planes }, usualLogGain, k) {
  const across = (combine) => planes[0].map((_, i) => combine(planes.map((plane) => plane[i])));
  const [grey, brightest] = [across(mean), across((colors) => Math.max(...colors))];
  const shade = k.holdsLight && shadeOf(brightest, grey, size, k);
  let [level, weights] = [mean(grey), grey.map(() => 1)];
  let darkness = k.wellExposed ? clamp((1 - level / k.wellExposed) / k.PARTLY_DARK, 0, 1) : 1;
  let change = usualLogGain(level);
  if (shade && k.wellExposed) {
    [level, weights, darkness] = [shade.mean, shade.weights, Math.max(darkness, shade.backlit)];
    change = usualLogGain(level) + k.SMALL_SHADE * (1 - shade.share);
  }
  let [excess, gainsAt] = [null, (gain) => grey.map(() => gain)];
  if (shade) {
    const depths = times(k.DEPTH, (z) => brightest.map((value) => tent(Math.sqrt(value), k.DEPTH, z)));
    excess = excessLight({ size, planes: depths }, shade, darkness * change, k);
    const fine = resized(excess, size).planes;
    const own = grey.map((_, i) => sum(depths.map((shares, z) => shares[i] * fine[z][i])));
    gainsAt = (gain) => own.map((value) => Math.exp(heldGain(value, gain, k)));
  }
  let gain = 1;
  for (let step = 0; step < k.SOLVING_STEPS; step++) {
    const gains = gainsAt(gain);
    const reached = mean(planes.map((plane) => mean(plane.map((value, i) => weights[i] * toneCurve(value, gains[i])))));
    gain = clamp(gain * Math.exp(logOdds(level) + darkness * change - logOdds(reached)), 1e-3, 1e3);
  }
  if (k.wellExposed && level === 0) gain = 1;
  const gains = gainsAt(gain);
  const grid = excess ? inverseGains(excess, gain, k) : { values: Float32Array.of(1 / gain), size: 1, depth: 1 };
  const isLit = brightest.map((value, i) => ramp(value, k.LIT) * ramp(gains[i] / gain, k.HELD_BACK));
  return { gain, gains, isLit, inverseGains: grid, share: k.wellExposed ? clamp(2 * gain - 2, 0, 1) : 1 };
}

/** For each depth of the colour grid, a plane of the share of its change that each cell keeps. */
function gridShares({ isLit, share }, toned, size, depth, k) {
  const grey = isLit.map((_, i) => mean(toned.planes.map((plane) => plane[i])));
  const counts = { size: toned.size, planes: times(depth, (z) => grey.map((value) => tent(value, depth, z) + 1e-3)) };
  const [lit, every] = [mapped(counts, (count, i) => count * isLit[i]), counts].map((each) => inCells(each, size, k.LIT_REACH_IN_CELLS));
  return lit.planes.map((plane, z) => plane.map((count, cell) => share * (1 - count / every.planes[z][cell])));
}

function noiseOf({ width, height, row }, gain, k) {
  const sides = (length) =>
    times(k.NOISE_SQUARES, (i) => [0, k.NOISE_SIDE].map((step) => Math.min(Math.floor(((2 * i + 1) * length) / (2 * k.NOISE_SQUARES)) + step, length - 1)));
  let [total, counted] = [0, 0];
  for (const lines of sides(height).map((pair) => pair.map(row))) {
    for (const columns of sides(width)) {
      const corners = times(3, (c) => lines.flatMap((line) => columns.map((x) => toneCurve(line[4 * x + c] / 255, gain))));
      const mixed = corners.map(([a, b, c, d]) => a - b - c + d);
      corners.forEach((own, c) => {
        const darkness = 1.01 - mean(own);
        total += darkness * (Math.abs(mixed[c] - mean(mixed)) + k.GREY_SHARE * Math.abs(mean(mixed)));
        counted += darkness;
      });
    }
  }
  return total / counted;
}

/** What the denoiser's second layer adds, and the share of its change that is made. */
function toldToDenoiser(weights, photo, gain, k) {
  const [told, noise] = [[Math.log(gain) / 2 - 1], k.measuresNoise && noiseOf(photo, gain, k)];
  if (k.measuresNoise) told.push(Math.log((noise + k.LEAST_NOISE) / k.USUAL_NOISE));
  const level = layer(weights, "denoiser.noise_level", single(told)).planes.map((plane) => plane[0]);
  return { level, share: k.measuresNoise ? Math.max(ramp(noise, k.QUIET_AFTER), ramp(noise / gain, k.QUIET_BEFORE)) : 1 };
}
