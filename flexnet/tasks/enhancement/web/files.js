// What a browser leaves unread in a photo's file, and a PNG that keeps a colour profile.

const bytesOf = (text) => Uint8Array.from(text, (c) => c.charCodeAt(0));
const joinedBytes = async (parts) => new Uint8Array(await new Blob(parts).arrayBuffer());
const piped = async (bytes, through) => new Uint8Array(await new Response(new Blob([bytes]).stream().pipeThrough(through)).arrayBuffer());
const afterPrefix = (bytes, prefix) => (textOf(bytes.subarray(0, prefix.length)) === prefix ? bytes.subarray(prefix.length) : null);

async function jpegParts(bytes) {
  const [parts, pieces] = [{}, []];
  for (let at = 2; bytes[at] === 0xff && bytes[at + 1] !== 0xda; ) {
    if (bytes[at + 1] === 0xff) {
      at++; // padding
      continue;
    }
    const body = bytes.subarray(at + 4, (at += 2 + viewOf(bytes).getUint16(at + 2)));
    const piece = afterPrefix(body, "ICC_PROFILE\0");
    if (piece) pieces[piece[0] - 1] = piece.subarray(2);
    parts.exif ??= afterPrefix(body, "Exif\0\0");
    parts.xmp ??= afterPrefix(body, "http://ns.adobe.com/xap/1.0/\0");
  }
  return { ...parts, profile: pieces.length ? await joinedBytes(pieces) : null };
}

async function pngParts(bytes) {
  const [parts, names] = [{}, new Map()];
  const inflated = (data) => piped(data, new DecompressionStream("deflate"));
  for (let at = 8; at + 12 <= bytes.length && !names.has("IEND"); at += 12 + viewOf(bytes).getUint32(at)) {
    const [name, body] = [textOf(bytes.subarray(at + 4, at + 8)), bytes.subarray(at + 8, at + 8 + viewOf(bytes).getUint32(at))];
    const text = name === "iTXt" && afterPrefix(body, "XML:com.adobe.xmp\0");
    names.set(name, body);
    if (name === "iCCP") parts.profile = await inflated(body.subarray(body.indexOf(0) + 2));
    if (name === "eXIf") parts.exif = afterPrefix(body, "Exif\0\0") ?? body;
    if (text) parts.xmp = text[0] ? await inflated(text.subarray(text.indexOf(0, text.indexOf(0, 2) + 1) + 1)) : text;
  }
  // Many programs write a gamma of 2.2 to mean sRGB.
  const isNear = (name, usual, slack) => !names.has(name) || usual.every((value, i) => Math.abs(viewOf(names.get(name)).getUint32(4 * i) - value) < slack);
  const isSrgb = names.has("sRGB") || (isNear("gAMA", [45455], 1000) && isNear("cHRM", [31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000], 500));
  return { ...parts, isUnread: !parts.profile && (names.has("cICP") || !isSrgb) };
}

/** Some browsers turn a WebP by its EXIF and some do not, so that is hidden from them in `bytes`. */
function webpParts(bytes) {
  const parts = {};
  for (let at = 12, size; at + 8 <= bytes.length; at += 8 + size + (size & 1)) {
    size = viewOf(bytes).getUint32(at + 4, true);
    const [name, body] = [textOf(bytes.subarray(at, at + 4)), bytes.subarray(at + 8, at + 8 + size)];
    if (name === "ICCP") parts.profile = body;
    if (name === "XMP ") parts.xmp = body;
    if (name === "VP8X") body[0] &= ~8; // its flag for EXIF
    if (name === "EXIF") {
      parts.exif = afterPrefix(body, "Exif\0\0") ?? body;
      bytes.set(bytesOf("JUNK"), at);
    }
  }
  return { ...parts, turn: exifNumber(parts.exif, [0x0112]) };
}

/** The value of the last of the tags in `path`. Those before it lead to its directory. */
function exifNumber(exif, path) {
  try {
    const [view, isLittle] = [viewOf(exif), exif[0] === 0x49];
    return path.reduce((directory, tag) => {
      const entries = times(view.getUint16(directory, isLittle), (i) => directory + 2 + 12 * i);
      const at = entries.find((entry) => view.getUint16(entry, isLittle) === tag);
      if (at === undefined) throw new RangeError();
      const type = view.getUint16(at + 2, isLittle);
      return type === 3 ? view.getUint16(at + 8, isLittle) : view.getUint32(at + 8, type !== 2 && isLittle);
    }, view.getUint32(4, isLittle));
  } catch {
    return null;
  }
}

/** Cameras embed no profile for Adobe RGB, and give it the index R03. */
const saysAdobeRgb = (exif) => exifNumber(exif, [0x8769, 0xa005, 1]) === 0x52303300;

function wrapsAround(xmp) {
  const property = (name) => textOf(xmp ?? new Uint8Array()).match(`:${name}\\s*(?:=\\s*["']|>)\\s*(\\w+)`)?.[1].toLowerCase();
  const [shown, whole] = ["CroppedAreaImageWidthPixels", "FullPanoWidthPixels"].map(property);
  return ["equirectangular", "cylindrical"].includes(property("ProjectionType")) && (!shown || !whole || shown === whole);
}

/** {profile, exif, xmp, turn}, as far as it has them. Its colour space `isUnread` in other formats. */
async function partsOf(bytes) {
  const start = textOf(bytes.subarray(0, 12));
  if (bytes[0] === 0xff && bytes[1] === 0xd8) return jpegParts(bytes);
  if (start.slice(1, 4) === "PNG") return pngParts(bytes);
  return start.endsWith("WEBP") ? webpParts(bytes) : { isUnread: true };
}

/** An ImageData like `image`, whose pixel (x, y) is its pixel number `sourceOf(x, y)`. */
function rearranged(image, width, height, sourceOf) {
  const result = new ImageData(width, height, { colorSpace: image.colorSpace });
  const [from, to] = [image, result].map(({ data }) => new Uint32Array(data.buffer, data.byteOffset, data.length / 4));
  for (let y = 0; y < height; y++) for (let x = 0; x < width; x++) to[y * width + x] = from[sourceOf(x, y)];
  return Object.assign(result, { profile: image.profile });
}

/** By an EXIF orientation. */
function upright(image, turn) {
  if (!(turn > 1 && turn <= 8)) return image;
  const { width, height } = image;
  const [mirrorsX, mirrorsY] = [[2, 3, 7, 8].includes(turn), [3, 4, 6, 7].includes(turn)];
  const sourceOf = (x, y) => (mirrorsY ? height - 1 - y : y) * width + (mirrorsX ? width - 1 - x : x);
  return turn < 5 ? rearranged(image, width, height, sourceOf) : rearranged(image, height, width, (x, y) => sourceOf(y, x));
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, n) => times(8, () => 0).reduce((c) => (c & 1 ? 0xedb88320 ^ (c >>> 1) : c >>> 1), n));
const bigEndian = (number) => Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);

/** A canvas would embed its own colour space, and lose the colours of transparent pixels. */
async function pngOf({ data, width, height }, profile) {
  const deflated = (bytes) => piped(bytes, new CompressionStream("deflate"));
  const chunk = async (name, ...parts) => {
    const body = await joinedBytes([name, ...parts]);
    const crc = ~body.reduce((c, byte) => CRC_TABLE[(c ^ byte) & 255] ^ (c >>> 8), -1);
    return new Blob([bigEndian(body.length - 4), body, bigEndian(crc)]);
  };
  const rows = new Uint8Array(data.length + height).fill(1); // the filter that subtracts the pixel before
  for (let y = 0, i = 0; y < height; y++) {
    for (let x = 0; x < 4 * width; x++, i++) rows[i + y + 1] = data[i] - (x < 4 ? 0 : data[i - 4]);
  }
  const chunks = [
    chunk("IHDR", bigEndian(width), bigEndian(height), Uint8Array.of(8, 6, 0, 0, 0)),
    ...(profile ? [chunk("iCCP", "ICC profile\0\0", await deflated(profile))] : []),
    chunk("IDAT", await deflated(rows)),
    chunk("IEND"),
  ];
  return new Blob([bytesOf("\x89PNG\r\n\x1a\n"), ...(await Promise.all(chunks))], { type: "image/png" });
}
