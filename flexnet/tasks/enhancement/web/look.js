// The full-size work, on the GPU.

const WHOLE_VIEWPORT = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;
const SAMPLERS = ["photo", "grid", "smaller", "below"]; // by texture unit

function compiled(gl, shader, variant) {
  const program = gl.createProgram();
  const fragment = variant ? shader.replace("\n", `\n#define ${variant}\n`) : shader;
  for (const [kind, source] of [[gl.VERTEX_SHADER, WHOLE_VIEWPORT], [gl.FRAGMENT_SHADER, fragment]]) {
    const part = gl.createShader(kind);
    gl.shaderSource(part, source);
    gl.compileShader(part);
    if (!gl.getShaderParameter(part, gl.COMPILE_STATUS)) throw new Error(gl.getShaderInfoLog(part));
    gl.attachShader(program, part);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  return program;
}

/** A trained look. `weights` are the bytes of weights.safetensors, and `shader` is slice.glsl. */
export class Look {
  #model; #gl; #programs; #textures = [];

  constructor(weights, shader) {
    this.#model = readWeights(weights);
    /** "srgb" or "display-p3": what the ImageData of a photo must be in. */
    this.colorSpace = this.#model.settings.colorSpace;
    const gl = (this.#gl = new OffscreenCanvas(1, 1).getContext("webgl2"));
    if (!gl) throw new Error("This browser has no WebGL 2.");
    const isPyramid = this.#model.settings.levels > 1;
    if (isPyramid && !gl.getExtension("EXT_color_buffer_float")) {
      throw new Error("This browser cannot draw to float textures, which a pyramid model needs.");
    }
    this.#programs = (isPyramid ? ["PYRAMID", "HALVING"] : [""]).map((v) => compiled(gl, shader, v));
    gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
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

  /** The ImageData of a photo's file, upright and in this look's colour space. */
  async read(file) {
    const bitmap = await createImageBitmap(file, { premultiplyAlpha: "none" }).catch(() => {
      throw new Error(`${file.name ?? "That"} is not a photo that this browser can read. Use a JPEG, PNG or WebP file.`);
    });
    // Through a texture, since a 2-D canvas would lose the colours of transparent pixels.
    const gl = this.#gl;
    gl.unpackColorSpace = this.colorSpace;
    return this.#drawn(bitmap, () => {
      const photo = this.#picture(bitmap.width, bitmap.height, gl.RGBA8);
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, gl.RGBA, gl.UNSIGNED_BYTE, bitmap);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, photo.texture, 0);
    });
  }

  /** What the network decides about a photo: {gain, look, grids, size, depth}, for the shader. */
  plan(image) {
    return planFor(this.#model, image);
  }

  /** A new ImageData. To change only the `strength`, pass the same `plan` again. */
  enhance(image, { strength = 1, plan = this.plan(image) } = {}) {
    const [gl, { width, height }] = [this.#gl, image];
    if (image.colorSpace !== this.colorSpace) throw new Error(`This look takes ImageData in ${this.colorSpace}.`);
    return this.#drawn(image, () => {
      this.#bind("photo", this.#picture(width, height, gl.RGBA8));
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, image.data);
      this.#render(width, height, plan, strength);
    });
  }

  /** The ImageData that `draw` leaves in the framebuffer. */
  #drawn({ width, height }, draw) {
    const gl = this.#gl;
    const most = gl.getParameter(gl.MAX_TEXTURE_SIZE);
    if (most && Math.max(width, height) > most) {
      throw new Error(`This photo is ${width} x ${height}, and this GPU takes ${most} pixels a side.`);
    }
    try {
      draw();
      const result = new ImageData(width, height, { colorSpace: this.colorSpace });
      gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, result.data);
      if (gl.isContextLost() || gl.getError()) throw new Error("The GPU failed on this photo. Try a smaller one.");
      return result;
    } finally {
      for (const texture of this.#textures.splice(0)) gl.deleteTexture(texture);
    }
  }

  #render(width, height, plan, strength) {
    const [gl, [slicing, halving]] = [this.#gl, this.#programs];
    const sizes = [{ width, height }];
    for (let level = 1; level < plan.grids.length; level++) {
      const larger = sizes[level - 1];
      sizes.push(this.#picture((larger.width + 1) >> 1, (larger.height + 1) >> 1, gl.RGBA32F));
      this.#draw(halving, sizes[level], plan, { level: level - 1, smaller: larger });
    }
    let below;
    for (let level = sizes.length - 1; level >= 0; level--) {
      const target = this.#picture(sizes[level].width, sizes[level].height, level ? gl.RGBA32F : gl.RGBA8);
      this.#draw(slicing, target, plan, { level, smaller: sizes[level], below, strength });
      below = target;
    }
  }

  #texture(kind) {
    const [gl, texture] = [this.#gl, this.#gl.createTexture()];
    this.#textures.push(texture);
    gl.bindTexture(kind, texture);
    for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(kind, filter, gl.NEAREST);
    return texture;
  }

  #picture(width, height, format) {
    const gl = this.#gl;
    gl.activeTexture(gl.TEXTURE0 + SAMPLERS.length); // a unit that no shader reads
    const texture = this.#texture(gl.TEXTURE_2D);
    gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, height);
    return { width, height, texture };
  }

  #bind(sampler, picture) {
    this.#gl.activeTexture(this.#gl.TEXTURE0 + SAMPLERS.indexOf(sampler));
    this.#gl.bindTexture(this.#gl.TEXTURE_2D, picture?.texture ?? null);
  }

  #draw(program, target, plan, { level, smaller, below, strength = 1 }) {
    const [gl, { weights, settings }] = [this.#gl, this.#model];
    const at = (name) => gl.getUniformLocation(program, name);
    gl.useProgram(program);
    SAMPLERS.forEach((name, unit) => gl.uniform1i(at(name), unit));
    this.#bind("smaller", smaller);
    this.#bind("below", below);
    this.#bind("grid");
    this.#texture(gl.TEXTURE_3D);
    gl.texImage3D(gl.TEXTURE_3D, 0, gl.RGBA32F, 3 * plan.depth, plan.size, plan.size, 0, gl.RGBA, gl.FLOAT, plan.grids[level]);

    const guide = (name) => weights[`guide.${level}.${name}`].data;
    const whole = { unitCount: guide("unitWeights").length, hasLook: !!plan.look, isSigmoid: settings.isSigmoid, readsSmaller: level > 0, hasBelow: !!below };
    const floats = { denoise: settings.denoise, gain: plan.gain, guideBias: guide("guideBias")[0], strength };
    for (const [name, value] of Object.entries(whole)) gl.uniform1i(at(name), value);
    for (const [name, value] of Object.entries(floats)) gl.uniform1f(at(name), value);
    if (plan.look) gl.uniform3fv(at("look"), plan.look);
    gl.uniform4fv(at("units"), guide("units"));
    gl.uniform1fv(at("unitWeights"), guide("unitWeights"));
    gl.uniform2f(at("outputSize"), target.width, target.height);

    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, target.texture, 0);
    gl.viewport(0, 0, target.width, target.height);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }
}
