// Draws each .turntable on a plain canvas, which needs no graphics card.
"use strict";

const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const START = { turn: 0.52, tilt: 0.79, zoom: 1, x: 0, y: 0 };

function draw(canvas, points, colors, { turn, tilt, zoom, x, y }) {
  const sharpness = Math.min(devicePixelRatio, 1.5);
  const width = (canvas.width = Math.round(canvas.clientWidth * sharpness) || 1);
  const height = (canvas.height = Math.round(canvas.clientHeight * sharpness) || 1);
  const image = new ImageData(width, height), pixels = image.data.fill(255);
  const depths = new Float32Array(width * height).fill(-Infinity);
  const scale = zoom * Math.min(width, 1.2 * height), count = points.length / 3;
  const size = Math.max(1, Math.min(7, Math.round((0.75 * scale) / Math.sqrt(count))));
  const [cos, sin, level, down] = [Math.cos(turn), Math.sin(turn), Math.cos(tilt), Math.sin(tilt)];
  for (let at = 0; at < points.length; at += 3) {
    const right = cos * points[at] + sin * points[at + 1];
    const away = cos * points[at + 1] - sin * points[at];
    const depth = scale * (down * points[at + 2] - level * away);
    const left = Math.round(width / 2 + scale * (right + x) - size / 2);
    const top = Math.round(height / 2 - scale * (down * away + level * points[at + 2] - y) - size / 2);
    for (let row = Math.max(top, 0); row < Math.min(top + size, height); row++) {
      for (let column = Math.max(left, 0); column < Math.min(left + size, width); column++) {
        const pixel = row * width + column;
        if (depth <= depths[pixel]) continue;
        depths[pixel] = depth;
        for (let c = 0; c < 3; c++) pixels[4 * pixel + c] = colors[at + c];
      }
    }
  }
  // What lies behind its neighbour is darker, so that shapes stand out.
  for (let pixel = width; pixel < depths.length - width; pixel++) {
    const nearest = Math.max(depths[pixel - 1], depths[pixel + 1], depths[pixel - width], depths[pixel + width]);
    if (depths[pixel] === -Infinity || nearest <= depths[pixel]) continue;
    const light = 1 - Math.min(nearest - depths[pixel], 20) / 60;
    for (let c = 0; c < 3; c++) pixels[4 * pixel + c] *= light;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function keyFor([name, color]) {
  const key = document.createElement("span"), swatch = document.createElement("span");
  key.className = "key";
  swatch.className = "swatch";
  swatch.style.background = `rgb(${color})`;
  key.append(swatch, name);
  return key;
}

function follow(canvas, camera, redraw) {
  const fingers = new Map();
  const gap = () => { const [a, b] = fingers.values(); return Math.hypot(a.x - b.x, a.y - b.y) || 1; };
  const zoom = (factor) => { camera.zoom = Math.max(0.2, Math.min(500, camera.zoom * factor)); };
  const turn = (right, down) => {
    camera.turn -= right / 150;
    camera.tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, camera.tilt + down / 150));
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => fingers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const last = fingers.get(event.pointerId), before = fingers.size > 1 && gap();
    if (!last) return;
    const right = event.clientX - last.x, down = event.clientY - last.y;
    Object.assign(last, { x: event.clientX, y: event.clientY });
    if (before) zoom(gap() / before);
    if (before || event.shiftKey) {
      const scale = fingers.size * camera.zoom * Math.min(canvas.clientWidth, 1.2 * canvas.clientHeight);
      camera.x += right / scale;
      camera.y += down / scale;
    } else turn(right, down);
    redraw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 500)));
    redraw();
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || !(step || factor)) return;
    event.preventDefault();
    if (step) turn(...step);
    else zoom(factor);
    redraw();
  };
  canvas.ondblclick = () => { Object.assign(camera, START); redraw(); };
}

for (const box of document.querySelectorAll(".turntable")) {
  const cloud = JSON.parse(box.querySelector("script").textContent);
  const points = new Float32Array(bytesOf(cloud.points).buffer);
  const canvas = box.querySelector("canvas"), buttons = [...box.querySelectorAll("button")];
  const camera = { ...START };
  let colors, frame;
  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => draw(canvas, points, colors, camera));
  };
  buttons.forEach((button, at) => {
    button.onclick = () => {
      colors = bytesOf(cloud.views[at].colors);
      buttons.forEach((each) => each.setAttribute("aria-pressed", each === button));
      box.querySelector(".legend").replaceChildren(...cloud.views[at].legend.map(keyFor));
      redraw();
    };
  });
  buttons[0].click();
  follow(canvas, camera, redraw);
  addEventListener("resize", redraw);
}
