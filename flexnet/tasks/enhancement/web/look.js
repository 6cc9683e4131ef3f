// The module's interface.

const halfTurned = (image) => rearranged(image, image.width, image.height, (x, y) => y * image.width + ((x + (image.width >> 1)) % image.width));

/** Fades `result` into that of the half-turned photo, towards the ends, so that these meet. */
function blendEnds({ data, width }, turned) {
  const shares = times(width, (x) => Math.cos(((x + 0.5) * Math.PI) / width) ** 2);
  for (let i = 0; i < data.length; i++) {
    const x = (i >> 2) % width;
    data[i] += shares[x] * (turned.data[i + 4 * (((x + width - (width >> 1)) % width) - x)] - data[i]);
  }
}

/** Transparent pixels get the mean colour of the others, so that they do not count as shade. */
function withoutGaps(image) {
  const { data, width, height } = image;
  const [total, step] = [[0, 0, 0, 0], 1 + Math.floor((width * height) / 100000)];
  let visible = 0;
  for (let i = 0; i < data.length; i += 4) {
    if (data[i + 3] && visible++ % step === 0) for (let c = 0; c < 4; c++) total[c] += c < 3 ? data[i + c] : 1;
  }
  if (!visible || visible === width * height) return image;
  const [filled, color] = [rearranged(image, width, height, (x, y) => y * width + x), times(3, (c) => Math.floor(total[c] / total[3]))];
  for (let i = 0; i < data.length; i += 4) if (!data[i + 3]) filled.data.set(color, i);
  return filled;
}

/** A trained look. `weights` are the bytes of weights.safetensors, and `shader` is slice.glsl. */
export class Look {
  #model; #shader; #spaces; #latestRenderer;

  constructor(weights, shader) {
    [this.#model, this.#shader] = [readWeights(weights), shader];
    const { colorSpace, profiles } = this.#model.settings;
    /** "srgb" or "display-p3": what the model works in. */
    this.colorSpace = colorSpace;
    this.#spaces = Object.fromEntries(Object.entries(profiles).map(([name, text]) => [name, spaceOf(bytesOf(atob(text)))]));
    this.#latestRenderer = new Renderer(this.#model, shader);
  }

  /** Fetches both files from `folder`, which by default is this module's. */
  static async load(folder = new URL(".", import.meta.url)) {
    const [weights, shader] = await Promise.all(
      ["weights.safetensors", "slice.glsl"].map(async (name) => {
        const response = await fetch(new URL(name, new URL(folder, location.href)));
        if (!response.ok) throw new Error(`${response.url} gave status ${response.status}.`);
        return response;
      }),
    );
    return new Look(await weights.arrayBuffer(), await shader.text());
  }

  /** The ImageData of a photo's file, upright, in sRGB or Display P3 as its `colorSpace` says.
   * One with colours beyond both is refused, unless it is to `keepProfile`. Its values are then
   * those of the file, and its `profile` says what they mean: see `shown`. */
  async read(file, { keepProfile = false } = {}) {
    const name = file.name ?? "That";
    const refuse = () => {
      throw new Error(`${name} is not a photo that this browser can read. Use a JPEG, PNG or WebP file.`);
    };
    const bytes = new Uint8Array(await file.arrayBuffer());
    const parts = await partsOf(bytes).catch(refuse);
    const decoded = async (colorSpaceConversion, ...spaces) => {
      const options = { premultiplyAlpha: "none", colorSpaceConversion };
      const bitmap = await createImageBitmap(new Blob([bytes], { type: file.type }), options).catch(refuse);
      return this.#renderer.pixelsOf(bitmap, ...spaces);
    };
    const declared = parts.profile ? spaceOf(parts.profile) : this.#spaces[saysAdobeRgb(parts.exif) ? "adobe-rgb" : "srgb"];
    const space = parts.isUnread ? null : declared;
    const known = space && ["srgb", "display-p3"].find((each) => isSameSpace(space, this.#spaces[each]));
    let image;
    if (known || (space && keepProfile)) {
      image = Object.assign(await decoded("none", "srgb", known ?? "srgb"), { profile: known ? undefined : space });
    } else {
      image = space ? this.shown(Object.assign(await decoded("none", "srgb", "srgb"), { profile: space })) : await decoded("default", "display-p3", "display-p3");
      const { isWide, isClipped } = gamutOf(image, this.#spaces);
      if (isClipped) throw new Error(`${name} has colours that would be clipped here. Use flexnet-predict, or save it in Display P3 as a JPEG, PNG or WebP file.`);
      if (!isWide && !space) image = await decoded("default", "srgb", "srgb");
    }
    return Object.assign(upright(image, parts.turn), { wraps: wrapsAround(parts.xmp) });
  }

  /** What the network decides about a photo: {gain, look, grids, size, depth}, for the shader. */
  plan(image) {
    const spaces = this.#conversion(image);
    const convert = spaces ? converter(...spaces) : (levels) => levels;
    const planOf = ({ data, width, height }) =>
      planFor(this.#model, { width, height, row: (y) => convert(data.subarray(4 * width * y, 4 * width * (y + 1))) });
    const seen = this.#asSeen(image);
    return { ...planOf(seen), halfTurned: image.wraps ? planOf(halfTurned(seen)) : undefined };
  }

  /** A new ImageData, in the photo's colour space. To change only the `strength`, pass the same `plan` again. */
  enhance(image, { strength = 1, plan = this.plan(image) } = {}) {
    const [seen, spaces] = [this.#asSeen(image), this.#conversion(image)];
    const result = this.#renderer.render(seen, plan, strength, spaces);
    if (plan.halfTurned) blendEnds(result, this.#renderer.render(halfTurned(seen), plan.halfTurned, strength, spaces));
    return Object.assign(result, { profile: image.profile });
  }

  /** For a canvas: a photo that has a `profile` in Display P3, and any other as it is. */
  shown(image) {
    if (!image.profile) return image;
    const result = new ImageData(image.width, image.height, { colorSpace: "display-p3" });
    converter(image.profile, this.#spaces["display-p3"])(image.data, result.data);
    return result;
  }

  /** A Blob, with the photo's colour profile. */
  png(image) {
    const space = this.#spaceOf(image);
    return pngOf(image, space === this.#spaces.srgb ? null : space.bytes);
  }

  get #renderer() {
    if (this.#latestRenderer.isLost) this.#latestRenderer = new Renderer(this.#model, this.#shader);
    return this.#latestRenderer;
  }

  #spaceOf(image) {
    return image.profile ?? this.#spaces[image.colorSpace ?? "srgb"];
  }

  #conversion(image) {
    const spaces = [this.#spaceOf(image), this.#spaces[this.colorSpace]];
    return spaces[0] === spaces[1] ? null : spaces;
  }

  #asSeen(image) {
    return this.#model.settings.lowLight ? withoutGaps(image) : image;
  }
}
