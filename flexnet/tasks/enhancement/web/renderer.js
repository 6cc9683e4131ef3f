// The full-size work, on the GPU.

const WHOLE_VIEWPORT = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;
// By texture unit. The next unit is one that no shader reads.
const SAMPLERS = ["photo", "grid", "curves", "smaller", "below", "inverseGains", "features", "coarser", "bright", "weights"];
const PIECE = 768; // pixels across, which a low-light model denoises at once

function compiled(gl, shader, variant) {
  const program = gl.createProgram();
  const fragment = shader.replace("\n", `\n#define ${variant}\n`);
  for (const [kind, source] of [[gl.VERTEX_SHADER, WHOLE_VIEWPORT], [gl.FRAGMENT_SHADER, fragment]]) {
    const part = gl.createShader(kind);
    gl.shaderSource(part, source);
    gl.compileShader(part);
    if (!gl.getShaderParameter(part, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(part));
    gl.attachShader(program, part);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  const uniforms = times(gl.getProgramParameter(program, gl.ACTIVE_UNIFORMS), (i) => gl.getActiveUniform(program, i));
  return { program, uniforms: uniforms.map(({ name, type }) => [name.replace("[0]", ""), type, gl.getUniformLocation(program, name)]) };
}

class Renderer {
  #model; #gl; #programs; #textures = [];

  constructor(model, shader) {
    const gl = (this.#gl = new OffscreenCanvas(1, 1).getContext("webgl2"));
    if (!gl) throw new Error("This browser has no WebGL 2.");
    const { levels, lowLight } = (this.#model = model).settings;
    const variants = lowLight ? ["BRIGHTENING", "CONVOLVING", "DENOISED"] : levels > 1 ? ["PYRAMID", "HALVING"] : ["PLAIN"];
    if (variants.length > 1 && !gl.getExtension("EXT_color_buffer_float")) {
      throw new Error("This browser cannot draw to float textures, which this model needs.");
    }
    this.#programs = Object.fromEntries(variants.map((variant) => [variant, compiled(gl, shader, variant)]));
    gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
  }

  get isLost() {
    return this.#gl.isContextLost();
  }

  /** Through a texture, since a 2-D canvas would lose the colours of transparent pixels. */
  pixelsOf(bitmap, unpackColorSpace, colorSpace) {
    const gl = Object.assign(this.#gl, { unpackColorSpace });
    return this.#drawn(bitmap, colorSpace, () => {
      const photo = this.#texture(gl.TEXTURE_2D, gl.RGBA8, [bitmap.width, bitmap.height]);
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, gl.RGBA, gl.UNSIGNED_BYTE, bitmap);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, photo.texture, 0);
    });
  }

  /** `spaces` are the photo's and the model's, if they differ. */
  render(image, plan, strength, spaces) {
    const [gl, { settings }, size] = [this.#gl, this.#model, [image.width, image.height]];
    return this.#drawn(image, image.colorSpace, () => {
      const photo = this.#texture(gl.TEXTURE_2D, gl.RGBA8, size, image.data);
      const common = { photo, strength, gain: plan.gain, look: plan.look, hasLook: !!plan.look, denoise: settings.denoise, converts: !!spaces };
      if (spaces) {
        const table = Float32Array.from({ length: 4 * 511 }, (_, i) => spaces[0].curves[i % 4]?.((i >> 2) / 510) ?? 0);
        common.curves = this.#texture(gl.TEXTURE_2D, gl.RGBA32F, [511, 1], table);
        [common.toModel, common.fromModel] = [matrixBetween(...spaces), matrixBetween(spaces[1], spaces[0])];
      }
      const target = this.#texture(gl.TEXTURE_2D, gl.RGBA8, size);
      if (settings.lowLight) this.#drawLowLight(target, plan, common);
      else if (settings.levels > 1) this.#drawPyramid(target, plan, common);
      else this.#draw("PLAIN", target, { ...common, ...this.#slicing(plan, 0) });
    });
  }

  /** The ImageData that `draw` leaves in the framebuffer. */
  #drawn({ width, height }, colorSpace, draw) {
    const gl = this.#gl;
    const most = gl.getParameter(gl.MAX_TEXTURE_SIZE);
    if (most && Math.max(width, height) > most) {
      throw new Error(`This photo is ${width} x ${height}, and this GPU takes ${most} pixels a side.`);
    }
    try {
      draw();
      const result = new ImageData(width, height, { colorSpace });
      gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, result.data);
      if (gl.isContextLost() || gl.getError()) throw new Error("The GPU failed on this photo. Try a smaller one.");
      return result;
    } finally {
      this.#freeFrom(0);
    }
  }

  #slicing(plan, level) {
    const [gl, { weights, settings }] = [this.#gl, this.#model];
    const [units, unitWeights, guideBias] = ["units", "unitWeights", "guideBias"].map((name) => weights[`guide.${level}.${name}`].data);
    const grid = this.#texture(gl.TEXTURE_3D, gl.RGBA32F, [3 * plan.depth, plan.size, plan.size], plan.grids[level]);
    return { grid, units, unitWeights, guideBias, unitCount: unitWeights.length, isSigmoid: settings.isSigmoid };
  }

  #drawPyramid(target, plan, common) {
    const [gl, sizes] = [this.#gl, [target]];
    const reading = (level) => ({ ...common, readsSmaller: level > 0, smaller: level ? sizes[level] : null });
    for (let level = 1; level < plan.grids.length; level++) {
      sizes.push(this.#texture(gl.TEXTURE_2D, gl.RGBA32F, sizes[level - 1].size.map((length) => (length + 1) >> 1)));
      this.#draw("HALVING", sizes[level], { ...reading(level - 1), outputSize: sizes[level].size });
    }
    for (let level = sizes.length - 1, below = null; level >= 0; level--) {
      const own = level ? this.#texture(gl.TEXTURE_2D, gl.RGBA32F, sizes[level].size) : target;
      this.#draw("PYRAMID", own, { ...reading(level), ...this.#slicing(plan, level), below, hasBelow: !!below, outputSize: own.size });
      below = own;
    }
  }

  #drawLowLight(target, plan, common) {
    const [gl, { weights, settings }] = [this.#gl, this.#model];
    const { REACH, STRIDE } = settings.lowLight;
    const { values, size, depth } = plan.inverseGains;
    const inverseGains = this.#texture(gl.TEXTURE_3D, gl.R32F, [depth, size, size], values);
    const layers = times(10, (number) => {
      const [{ shape, data }, bias] = [weights[`denoiser.${number}.weight`], weights[`denoiser.${number}.bias`].data];
      const [taps, , inputs, outputs] = shape;
      return {
        taps,
        weights: this.#texture(gl.TEXTURE_2D, gl.RGBA32F, [outputs / 4, taps * taps * inputs], data),
        biases: number === 1 ? bias.map((value, c) => value + (plan.noiseLevel[c] ?? 0)) : bias,
      };
    });
    const convolved = (number, features, { stride = 1, rectifies = true, coarser = null } = {}) => {
      const [layer, [width, height]] = [layers[number], features.size];
      const result = this.#texture(gl.TEXTURE_2D_ARRAY, gl.RGBA32F, [width / stride, height / stride, layer.biases.length / 4]);
      for (let outputLayer = 0; outputLayer < result.size[2]; outputLayer++) {
        const bias = layer.biases.subarray(4 * outputLayer, 4 * outputLayer + 4);
        this.#draw("CONVOLVING", result, { ...layer, features, coarser, hasCoarser: !!coarser, stride, rectifies, bias, outputLayer });
      }
      return result;
    };
    const [slicing, kept] = [this.#slicing(plan, 0), this.#textures.length];
    const [lefts, tops] = target.size.map((length) => times(Math.ceil(length / PIECE), (i) => i * PIECE));
    for (const start of tops.flatMap((top) => lefts.map((left) => [left, top]))) {
      const corner = start.map((first) => Math.max(first - REACH, 0));
      const seen = start.map((first, axis) => Math.min(first + PIECE + REACH, Math.ceil(target.size[axis] / STRIDE) * STRIDE) - corner[axis]);
      const bright = this.#texture(gl.TEXTURE_2D_ARRAY, gl.RGBA32F, [...seen, 1]);
      this.#draw("BRIGHTENING", bright, { ...common, inverseGains, corner });
      const half = convolved(0, bright, { stride: 2 });
      const quarter = convolved(1, half, { stride: 2 });
      const eighth = convolved(3, convolved(2, quarter, { stride: 2 }));
      const middle = convolved(5, quarter, { coarser: convolved(4, eighth, { rectifies: false }) });
      const fine = convolved(7, half, { coarser: convolved(6, middle, { rectifies: false }) });
      const changes = { features: convolved(8, fine, { rectifies: false }), coarser: convolved(9, bright, { stride: 2, rectifies: false }) };
      const own = { ...common, ...slicing, ...changes, bright, corner, denoising: plan.denoising };
      this.#draw("DENOISED", target, own, [...start, PIECE, PIECE]);
      this.#freeFrom(kept);
    }
  }

  #texture(kind, format, size, data) {
    const [gl, texture] = [this.#gl, this.#gl.createTexture()];
    this.#textures.push(texture);
    gl.activeTexture(gl.TEXTURE0 + SAMPLERS.length);
    gl.bindTexture(kind, texture);
    for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(kind, filter, gl.NEAREST);
    gl[`texStorage${size.length}D`](kind, 1, format, ...size);
    const layout = [format === gl.R32F ? gl.RED : gl.RGBA, format === gl.RGBA8 ? gl.UNSIGNED_BYTE : gl.FLOAT];
    if (data) gl[`texSubImage${size.length}D`](kind, 0, ...size.map(() => 0), ...size, ...layout, data);
    return { kind, size, texture };
  }

  #freeFrom(count) {
    for (const texture of this.#textures.splice(count)) this.#gl.deleteTexture(texture);
  }

  /** `values` has the uniforms, by name. */
  #draw(variant, target, values, viewport = [0, 0, target.size[0], target.size[1]]) {
    const [gl, { program, uniforms }] = [this.#gl, this.#programs[variant]];
    const setters = { [gl.FLOAT]: "1fv", [gl.FLOAT_VEC2]: "2fv", [gl.FLOAT_VEC3]: "3fv", [gl.FLOAT_VEC4]: "4fv", [gl.INT_VEC2]: "2iv" };
    const kinds = { [gl.SAMPLER_2D]: gl.TEXTURE_2D, [gl.SAMPLER_3D]: gl.TEXTURE_3D, [gl.SAMPLER_2D_ARRAY]: gl.TEXTURE_2D_ARRAY };
    gl.useProgram(program);
    for (const [name, type, place] of uniforms) {
      const value = values[name];
      if (kinds[type]) {
        gl.uniform1i(place, SAMPLERS.indexOf(name));
        gl.activeTexture(gl.TEXTURE0 + SAMPLERS.indexOf(name));
        gl.bindTexture(kinds[type], value?.texture ?? null);
      } else if (value === undefined) continue;
      else if (type === gl.FLOAT_MAT3) gl.uniformMatrix3fv(place, true, value);
      else gl[`uniform${setters[type] ?? "1iv"}`](place, value.length ? value : [Number(value)]);
    }
    if (target.kind === gl.TEXTURE_2D) gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, target.texture, 0);
    else gl.framebufferTextureLayer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, target.texture, 0, values.outputLayer ?? 0);
    gl.viewport(...viewport);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}
