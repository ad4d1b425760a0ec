// The graph: panning, zooming, and following the pass.

const svg = document.querySelector("#stage svg");
const whole = { width: svg.viewBox.baseVal.width, height: svg.viewBox.baseVal.height };
const camera = { x: 0, y: 0, scale: 1 }; // the point in the middle, and pixels per unit
const READABLE = 0.7; // below this scale, a step brings its boxes closer

function look(x, y, scale) {
  Object.assign(camera, { x, y, scale: Math.min(8, Math.max(fittingScale() / 2, scale)) });
  const width = svg.clientWidth / camera.scale;
  const height = svg.clientHeight / camera.scale;
  if (width > 0)
    svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
}

const fittingScale = () =>
  Math.min(svg.clientWidth / whole.width, svg.clientHeight / whole.height, 1.7);
const fit = () => look(whole.width / 2, whole.height / 2, fittingScale());

/** The point of the picture under a place on the screen. */
function pointAt(clientX, clientY) {
  return new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
}

function zoom(factor, about = camera) {
  const before = camera.scale;
  look(camera.x, camera.y, before * factor);
  const kept = before / camera.scale;
  look(about.x + (camera.x - about.x) * kept, about.y + (camera.y - about.y) * kept, camera.scale);
}

/** Bring boxes into view at a readable size; the last one if they lie too far apart. */
function follow(ids) {
  const stage = svg.getBoundingClientRect();
  const boxes = ids.map((id) => byId(id).getBoundingClientRect());
  const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const [right, bottom] = ["right", "bottom"].map((side) =>
    Math.max(...boxes.map((box) => box[side])),
  );
  const inView =
    left >= stage.left && right <= stage.right && top >= stage.top && bottom <= stage.bottom;
  if (inView && camera.scale >= READABLE) return;
  const room =
    0.94 * camera.scale * Math.min(stage.width / (right - left), stage.height / (bottom - top));
  if (room < READABLE * 0.8 && ids.length > 1) return follow(ids.slice(-1));
  const scale = Math.min(
    room,
    Math.max(camera.scale, READABLE, Math.min(1, stage.height / whole.height)),
  );
  const middle = pointAt((left + right) / 2, (top + bottom) / 2);
  // Show as much of the picture as possible, and no more of the emptiness around it.
  const inside = (at, length, half) =>
    length < 2 * half ? length / 2 : Math.min(length - half, Math.max(half, at));
  look(
    inside(middle.x, whole.width, stage.width / scale / 2),
    inside(middle.y, whole.height, stage.height / scale / 2),
    scale,
  );
}

const pointers = new Map();
let dragged = 0;
svg.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, event);
  dragged = 0;
});
addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  if (!event.buttons) return pointers.delete(event.pointerId);
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  dragged += apart(event, before);
  if (other) {
    zoom(apart(event, other) / apart(before, other) || 1, pointAt(other.clientX, other.clientY));
  } else {
    const [dx, dy] = [event.clientX - before.clientX, event.clientY - before.clientY];
    look(camera.x - dx / camera.scale, camera.y - dy / camera.scale, camera.scale);
  }
  pointers.set(event.pointerId, event);
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => pointers.delete(event.pointerId));
}
svg.addEventListener("wheel", (event) => {
  if (parent !== window && !event.ctrlKey) return; // in a notebook, the wheel scrolls the notebook
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), pointAt(event.clientX, event.clientY));
});
byId("zoom-in").onclick = () => zoom(1.3);
byId("zoom-out").onclick = () => zoom(1 / 1.3);
byId("fit").onclick = fit;
new ResizeObserver(fit).observe(byId("stage"));
