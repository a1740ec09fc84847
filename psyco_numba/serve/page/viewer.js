// Before and after in one view, with a divider, zoom and pan.

import { Layer } from "./layer.js";
import { $, percent, sentence, write } from "./text.js";

const MOST_ZOOM = 16;
const MAP_SIDE = 132;
const OVERVIEW_SIDE = 512;
const SETTLE_MS = 40;
const WHOLE = { left: 0, top: 0, right: 1, bottom: 1 };
const colorSpace = matchMedia("(color-gamut: p3)").matches ? "display-p3" : "srgb";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const [viewer, surface, divider, map] = ["viewer", "surface", "divider", "map"].map($);
const [overview, before, after] = [0, 1, 2].map(() => new Layer(update));

// The view: which share of the picture is at the centre, and how many CSS pixels wide the whole is drawn.
let centre = { x: 0.5, y: 0.5 };
let across = 0;
let split = 0.5;
let scene = null;
let settling = 0;

const size = () => scene.size ?? scene.before;
const aspect = () => size().height / size().width;
const fitted = () => Math.min(viewer.clientWidth, viewer.clientHeight / aspect());

/** Show two sources (see Layer), `before` and `after`, at the result's `size`. With no `after`, show `hint`. */
export function show(next) {
  const same = next.before.key === scene?.before.key;
  scene = next;
  viewer.classList.remove("blank");
  write($("before-label"), next.label ?? "Before");
  overview.use(next.before);
  before.use(next.before);
  after.use(next.after, same);
  if (!same) {
    // Whole if that leaves the difference large enough to see; otherwise the middle, at its actual size.
    const whole = fitted() >= 0.7 * size().width || !(next.after?.mostShare < Infinity);
    centre = { x: 0.5, y: 0.5 };
    across = whole ? Math.min(fitted(), 2 * size().width) : size().width;
  }
  update();
}

/** Show words in place of a picture. */
export function showMessage({ icon, title, text = "", busy = false }) {
  const [emblem, heading, paragraph] = $("placeholder").children;
  scene = null;
  for (const layer of [overview, before, after]) layer.use(null);
  viewer.classList.add("blank");
  viewer.ariaBusy = busy;
  $("placeholder").classList.toggle("failed", icon === "alert");
  emblem.firstChild.setAttribute("href", `#i-${icon}`);
  heading.classList.toggle("busy", busy);
  write(heading, title);
  write(paragraph, text);
}

function visiblePart() {
  const half = { x: viewer.clientWidth / across / 2, y: viewer.clientHeight / (across * aspect()) / 2 };
  for (const axis of "xy") centre[axis] = half[axis] >= 0.5 ? 0.5 : clamp(centre[axis], half[axis], 1 - half[axis]);
  const [left, top] = [..."xy"].map((axis) => Math.max(centre[axis] - half[axis], 0));
  const [right, bottom] = [..."xy"].map((axis) => Math.min(centre[axis] + half[axis], 1));
  return { left, top, right, bottom };
}

function update() {
  if (!scene || !viewer.clientWidth) return;
  across = clamp(across, Math.min(fitted(), size().width), Math.max(MOST_ZOOM * size().width, fitted()));
  const part = visiblePart();
  draw();
  drawMap(part);
  write($("zoom-level"), percent(across / size().width));
  viewer.ariaBusy = true;
  clearTimeout(settling);
  settling = setTimeout(() => scene && fetchMissing(part), SETTLE_MS);
}

function fetchMissing(part) {
  after.want(part, across * devicePixelRatio);
  before.want(part, across * devicePixelRatio);
  overview.want(WHOLE, OVERVIEW_SIDE * Math.min(1 / aspect(), 1));
  const error = (!after.tooWide && after.error) || before.error;
  const hint = after.tooWide ? "Zoom in to compare before and after" : scene.after ? "" : scene.hint;
  write($("view-status"), error ? sentence(error.message) : (hint ?? ""));
  write($("after-label"), after.busy ? "Updating" : "After");
  $("after-label").classList.toggle("busy", after.busy);
  viewer.classList.toggle("alone", !scene.after || after.tooWide || after.error !== null);
  viewer.ariaBusy = after.busy || before.busy || overview.busy;
  draw();
}

function cleared(canvas, width, height) {
  canvas.width = Math.max(Math.round(width * devicePixelRatio), 1);
  canvas.height = Math.max(Math.round(height * devicePixelRatio), 1);
  return Object.assign(canvas.getContext("2d", { colorSpace }), { imageSmoothingQuality: "high" });
}

function draw() {
  const { clientWidth, clientHeight } = viewer;
  const down = across * aspect();
  const [x, y] = [clientWidth / 2 - centre.x * across, clientHeight / 2 - centre.y * down];
  const ratio = devicePixelRatio;
  const frame = { x: Math.round(x * ratio), y: Math.round(y * ratio), width: across * ratio, height: down * ratio };
  const under = [overview, before];
  for (const [id, layers] of [["before", under], ["after", after.tooWide ? under : [...under, after]]]) {
    const context = cleared($(id), clientWidth, clientHeight);
    for (const layer of layers) layer.draw(context, frame);
  }
  // A pixel inside the picture, so that rounding leaves no rim of the chequerboard round an opaque one.
  const inset = [y, clientWidth - x - across, clientHeight - y - down, x].map((gap) => `${Math.max(gap + 1, 0)}px`);
  $("backdrop").style.inset = inset.join(" ");
  $("backdrop").hidden = !overview.pieces.length && !before.pieces.length;
}

function drawMap(part) {
  map.hidden = !overview.pieces.length || across < 1.2 * fitted();
  const side = MAP_SIDE * Math.min(1 / aspect(), 1);
  const context = cleared(map, side, side * aspect());
  const { width, height } = map;
  map.style.width = `${side}px`;
  overview.draw(context, { x: 0, y: 0, width, height });
  const seen = [part.left * width, part.top * height, (part.right - part.left) * width, (part.bottom - part.top) * height];
  Object.assign(context, { fillStyle: "rgb(0 0 0 / 45%)", strokeStyle: "#fff", lineWidth: 1.5 * devicePixelRatio });
  context.rect(0, 0, width, height);
  context.rect(...seen);
  context.fill("evenodd");
  context.strokeRect(...seen);
}

function pan(x, y) {
  centre = { x: centre.x + x / across, y: centre.y + y / (across * aspect()) };
  update();
}

/** Keeps the spot under `point` where it is. */
function zoom(factor, point) {
  const box = viewer.getBoundingClientRect();
  const [x, y] = point ? [point.x - box.x - box.width / 2, point.y - box.y - box.height / 2] : [0, 0];
  const old = across;
  across *= factor;
  update();
  pan(x * (across / old - 1), y * (across / old - 1));
}

function divide(share) {
  split = clamp(share, 0, 1);
  viewer.style.setProperty("--split", `${100 * split}%`);
  divider.ariaValueNow = Math.round(100 * split);
  divider.ariaValueText = `${percent(split)} before, ${percent(1 - split)} after`;
}

/** Calls `move(now, earlier, another finger)` while `element` is pressed. */
function onDrag(element, move) {
  const pressed = new Map();
  element.onpointerdown = (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, event);
    move(event, event);
  };
  element.onpointermove = (event) => {
    const earlier = pressed.get(event.pointerId);
    if (!earlier || !scene) return;
    pressed.set(event.pointerId, event);
    move(event, earlier, [...pressed.values()].find((each) => each !== event));
  };
  element.onpointerup = element.onpointercancel = (event) => pressed.delete(event.pointerId);
}

function onKeys(element, actions) {
  element.onkeydown = (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  };
}

function shareOf(element, { x, y }) {
  const box = element.getBoundingClientRect();
  return { x: (x - box.x) / box.width, y: (y - box.y) / box.height };
}

onDrag(surface, (now, earlier, other) => {
  const apart = ({ x, y }) => Math.hypot(x - other.x, y - other.y) || 1;
  if (other) zoom(apart(now) / apart(earlier), other);
  else pan(earlier.x - now.x, earlier.y - now.y);
});
onDrag(divider, (now) => divide(shareOf(viewer, now).x));
onDrag(map, (now) => {
  centre = shareOf(map, now);
  update();
});
viewer.onwheel = (event) => {
  if (!scene) return;
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -120, 120) / 500), event); // a pinch sets ctrlKey
};

const zoomIn = ($("zoom-in").onclick = () => zoom(Math.SQRT2));
const zoomOut = ($("zoom-out").onclick = () => zoom(Math.SQRT1_2));
const fit = ($("zoom-fit").onclick = () => zoom(fitted() / across));
const actual = ($("zoom-actual").onclick = () => zoom(size().width / across));
surface.ondblclick = (event) => zoom(2, event);
onKeys(surface, {
  ArrowLeft: () => pan(-80, 0),
  ArrowRight: () => pan(80, 0),
  ArrowUp: () => pan(0, -80),
  ArrowDown: () => pan(0, 80),
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  0: fit,
  1: actual,
});
onKeys(divider, {
  ArrowLeft: () => divide(split - 0.05),
  ArrowDown: () => divide(split - 0.05),
  ArrowRight: () => divide(split + 0.05),
  ArrowUp: () => divide(split + 0.05),
  Home: () => divide(0),
  End: () => divide(1),
});
new ResizeObserver(update).observe(viewer);
divide(split);
