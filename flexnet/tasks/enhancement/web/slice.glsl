#version 300 es
// HDRNet's work for one pixel, as a fragment shader of WebGL 2 and OpenGL ES 3. Draw it over a
// viewport of the photo's size. Row 0 of the photo becomes row 0 of the framebuffer.
precision highp float;
precision highp int;

uniform highp sampler2D photo;  // its values as they are stored, not made linear
// RGBA32F, read without filtering. Texel (3 z + channel, x, y) is that channel's row of a matrix.
uniform highp sampler3D grid;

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

vec3 toned(ivec2 at) {
  vec3 c = texel(photo, at).rgb;
  if (denoise > 0.0) {
    vec3 taps = vec3(denoise, 4.0 - 2.0 * denoise, denoise) / 4.0;
    c = vec3(0);
    for (int i = 0; i < 9; ++i) {
      c += taps[i % 3] * taps[i / 3] * texel(photo, at + ivec2(i % 3, i / 3) - 1).rgb;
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

vec4 finished(vec3 color, ivec2 at) {
  vec4 before = texel(photo, at);
  return vec4(mix(before.rgb, clamp(color, 0.0, 1.0), strength), before.a);
}

void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
#if defined(HALVING)
  result = vec4(resampled(false, readsSmaller ? textureSize(smaller, 0) : textureSize(photo, 0)), 1);
#elif defined(PYRAMID)
  vec3 color = sliced(source(at), gl_FragCoord.xy / outputSize);
  if (hasBelow) color += resampled(true, textureSize(below, 0));
  result = readsSmaller ? vec4(color, 1) : finished(color, at);
#else
  result = finished(sliced(toned(at), gl_FragCoord.xy / vec2(textureSize(photo, 0))), at);
#endif
}
