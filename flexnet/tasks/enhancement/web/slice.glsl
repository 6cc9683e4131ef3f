#version 300 es
// HDRNet's work for one pixel, as a fragment shader of WebGL 2 and OpenGL ES 3. Draw it over a
// viewport of the photo's size. Row 0 of the photo becomes row 0 of the framebuffer.
precision highp float;
precision highp int;

uniform highp sampler2D photo;  // its values as they are stored, not made linear
// RGBA32F, read without filtering. Texel (3 z + channel, x, y) is that channel's row of a matrix.
uniform highp sampler3D grid;

// For a photo in another colour space than the model's
uniform bool converts;
uniform highp sampler2D curves;  // 511 x 1: the linear light of each of its levels and half levels
uniform mat3 toModel;
uniform mat3 fromModel;

// What a colour goes through before the grid
uniform float denoise;  // 0 for none
uniform float gain;     // of the tone curve; 1 for none
uniform bool hasLook;
uniform vec3 look[20];  // a cubic of the colour

// The guide: one layer of rectified units
uniform int unitCount;
uniform vec4 units[48];
uniform float unitWeights[48];
uniform float guideBias;
uniform bool isSigmoid;

uniform float strength;  // 1 for the model's own result

out vec4 result;

vec4 texel(highp sampler2D picture, ivec2 at) {
  return texelFetch(picture, clamp(at, ivec2(0), textureSize(picture, 0) - 1), 0);
}

vec3 linearInModel(ivec2 at) {
  ivec3 levels = 2 * ivec3(round(255.0 * texel(photo, at).rgb));
  vec3 light;
  for (int c = 0; c < 3; ++c) light[c] = texelFetch(curves, ivec2(levels[c], 0), 0)[c];
  return toModel * light;
}

// In the model's colour space, which has sRGB's curve.
vec3 colorAt(ivec2 at) {
  if (!converts) return texel(photo, at).rgb;
  vec3 light = clamp(linearInModel(at), 0.0, 1.0);
  return mix(12.92 * light, 1.055 * pow(light, vec3(1.0 / 2.4)) - 0.055, step(0.0031308, light));
}

// In the photo's own space again, with the colours that the model's could not hold.
vec3 convertedBack(vec3 color, ivec2 at) {
  color = clamp(color, 0.0, 1.0);
  vec3 light = mix(color / 12.92, pow((color + 0.055) / 1.055, vec3(2.4)), step(0.04045, color));
  vec3 before = linearInModel(at);
  light = fromModel * (light + before - clamp(before, 0.0, 1.0));
  ivec3 levels = ivec3(0);
  for (int i = 0; i < 24; ++i) {  // a bisection for each colour
    int c = i % 3, higher = levels[c] + (128 >> (i / 3));
    if (light[c] >= texelFetch(curves, ivec2(2 * higher - 1, 0), 0)[c]) levels[c] = higher;
  }
  return vec3(levels) / 255.0;
}

vec3 toned(ivec2 at) {
  vec3 c = colorAt(at);
  if (denoise > 0.0) {
    vec3 taps = vec3(denoise, 4.0 - 2.0 * denoise, denoise) / 4.0;
    c = vec3(0);
    for (int i = 0; i < 9; ++i) {
      c += taps[i % 3] * taps[i / 3] * colorAt(at + ivec2(i % 3, i / 3) - 1);
    }
  }
  c = gain * c / (1.0 + (gain - 1.0) * c);
  if (!hasLook) return c;
  vec3 sum = look[0];
  int square = 4, cube = 10;
  for (int i = 0; i < 3; ++i) {
    sum += look[1 + i] * c[i];
    for (int j = i; j < 3; ++j) {
      sum += look[square++] * c[i] * c[j];
      for (int k = j; k < 3; ++k) sum += look[cube++] * c[i] * c[j] * c[k];
    }
  }
  return clamp(sum, 0.0, 1.0);
}

float guide(vec4 color) {
  float sum = guideBias;
  for (int i = 0; i < unitCount; ++i) sum += unitWeights[i] * max(dot(units[i], color), 0.0);
  return isSigmoid ? 1.0 / (1.0 + exp(-sum)) : sum;
}

// `place` is from 0 to 1 across the photo.
vec3 sliced(vec3 rgb, vec2 place) {
  vec4 color = vec4(rgb, 1);
  ivec3 cells = textureSize(grid, 0) / ivec3(3, 1, 1);
  vec3 at = clamp(vec3(guide(color), place) * vec3(cells) - 0.5, vec3(0), vec3(cells - 1));
  vec3 sum = vec3(0);
  for (int corner = 0; corner < 8; ++corner) {
    ivec3 side = ivec3(corner & 1, (corner >> 1) & 1, corner >> 2);
    vec3 shares = mix(1.0 - fract(at), fract(at), vec3(side));
    ivec3 cell = min(ivec3(at) + side, cells - 1) * ivec3(3, 1, 1);
    sum += shares.x * shares.y * shares.z *
           vec3(dot(texelFetch(grid, cell, 0), color),
                dot(texelFetch(grid, cell + ivec3(1, 0, 0), 0), color),
                dot(texelFetch(grid, cell + ivec3(2, 0, 0), 0), color));
  }
  return sum;
}

#if defined(HALVING) || defined(PYRAMID)
// A pyramid also has passes to float textures. HALVING makes each smaller size, and then PYRAMID
// slices the sizes from the smallest up, adding the result of the one below.
uniform highp sampler2D smaller;  // the toned photo at a smaller size
uniform highp sampler2D below;
uniform bool readsSmaller;
uniform bool hasBelow;
uniform vec2 outputSize;

vec3 source(ivec2 at) {
  if (readsSmaller) return texel(smaller, at).rgb;
  return toned(clamp(at, ivec2(0), textureSize(photo, 0) - 1));
}

vec3 resampled(bool isBelow, ivec2 size) {
  vec2 at = max(gl_FragCoord.xy * vec2(size) / outputSize - 0.5, 0.0);
  vec3 sum = vec3(0);
  for (int corner = 0; corner < 4; ++corner) {
    ivec2 side = ivec2(corner & 1, corner >> 1), near = ivec2(at) + side;
    vec2 shares = mix(1.0 - fract(at), fract(at), vec2(side));
    sum += shares.x * shares.y * (isBelow ? texel(below, near).rgb : source(near));
  }
  return sum;
}
#endif

#if defined(BRIGHTENING) || defined(CONVOLVING) || defined(DENOISED)
// A low-light model works piece by piece, on float textures that have four channels in each layer.
// BRIGHTENING applies the gains, CONVOLVING is a layer of the denoiser, and DENOISED ends the piece.
uniform highp sampler3D inverseGains;  // R32F. Texel (z, x, y) is 1 / gain.
uniform highp sampler2DArray features;
uniform highp sampler2DArray coarser;  // to be added to the features, at twice its size
uniform highp sampler2DArray bright;
uniform highp sampler2D weights;  // texel (output layer, row): a row for each tap and input channel
uniform ivec2 corner;             // of the piece, in the photo
uniform int taps, stride, outputLayer;
uniform bool hasCoarser, rectifies;
uniform vec4 bias;
uniform float denoising;  // the share of the denoiser's change that is made

vec3 brightened(ivec2 at) {
  at = min(at, textureSize(photo, 0) - 1);
  vec3 c = colorAt(at);
  vec3 place = vec3(sqrt(max(c.r, max(c.g, c.b))), (vec2(at) + 0.5) / vec2(textureSize(photo, 0)));
  ivec3 cells = textureSize(inverseGains, 0);
  place = clamp(place * vec3(cells) - 0.5, vec3(0), vec3(cells - 1));
  float inverse = 0.0;
  for (int i = 0; i < 8; ++i) {
    ivec3 side = ivec3(i & 1, (i >> 1) & 1, i >> 2);
    vec3 shares = mix(1.0 - fract(place), fract(place), vec3(side));
    float value = texelFetch(inverseGains, min(ivec3(place) + side, cells - 1), 0).r;
    inverse += shares.x * shares.y * shares.z * value;
  }
  return c / (c + inverse * (1.0 - c));
}

vec4 convolved(ivec2 at) {
  ivec3 size = textureSize(features, 0);
  vec4 sum = bias;
  for (int tap = 0; tap < taps * taps; ++tap) {
    ivec2 near = at * stride + ivec2(tap % taps, tap / taps) - int(taps > 1);
    if (min(near.x, near.y) < 0 || near.x >= size.x || near.y >= size.y) continue;
    for (int layer = 0; layer < size.z; ++layer) {
      vec4 value = texelFetch(features, ivec3(near, layer), 0);
      if (hasCoarser) value += texelFetch(coarser, ivec3(near / 2, layer), 0);
      for (int c = 0; c < 4; ++c) {
        sum += value[c] * texelFetch(weights, ivec2(outputLayer, 4 * (tap * size.z + layer) + c), 0);
      }
    }
  }
  return rectifies ? max(sum, 0.0) : sum;
}

// The denoiser's two results are at half the size, and have a layer for each of 2 x 2 pixels.
vec3 denoised(ivec2 at) {
  ivec3 block = ivec3(at / 2, at.y % 2 * 2 + at.x % 2);
  vec4 change = texelFetch(features, block, 0) + texelFetch(coarser, block, 0);
  return clamp((texelFetch(bright, ivec3(at, 0), 0) + 0.5 + denoising * change).rgb, 0.0, 1.0);
}
#endif

vec4 finished(vec3 color, ivec2 at) {
  color = mix(colorAt(at), clamp(color, 0.0, 1.0), strength);
  return vec4(converts ? convertedBack(color, at) : color, texel(photo, at).a);
}

void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
#if defined(HALVING)
  result = vec4(resampled(false, readsSmaller ? textureSize(smaller, 0) : textureSize(photo, 0)), 1);
#elif defined(PYRAMID)
  vec3 color = sliced(source(at), gl_FragCoord.xy / outputSize);
  if (hasBelow) color += resampled(true, textureSize(below, 0));
  result = readsSmaller ? vec4(color, 1) : finished(color, at);
#elif defined(BRIGHTENING)
  result = vec4(brightened(corner + at) - 0.5, 0);
#elif defined(CONVOLVING)
  result = convolved(at);
#elif defined(DENOISED)
  result = finished(sliced(denoised(at - corner), gl_FragCoord.xy / vec2(textureSize(photo, 0))), at);
#else
  result = finished(sliced(toned(at), gl_FragCoord.xy / vec2(textureSize(photo, 0))), at);
#endif
}
