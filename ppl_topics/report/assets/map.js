// The map. One canvas holds the documents and links; another, above it, what is pointed at.
const stage = byId("stage"), picture = byId("picture"), marks = byId("marks"), tip = byId("tip");
const MOST_ZOOM = 200, MARGIN = 26;

const extent = [0, 1].map((axis) => ids.reduce((most, _, at) => Math.max(most, places[2 * at + axis]), 1));
const view = { zoom: 1, x: extent[0] / 2, y: extent[1] / 2, width: 0, height: 0, scale: 1 };
const members = topics.map(() => []);
ids.forEach((_, at) => members[mainTopic(at).number].push(at));
const bySize = [...topics].sort((one, other) => other.documents - one.documents);
const meanDegree = degrees.reduce((a, b) => a + b, 0) / ids.length;
const labels = bySize.filter((topic) => topic.centre).slice(0, 150).map((topic) => ({ topic, element: topicLink({ ...topic, name: topic.short_name }) }));
for (const { element } of labels) element.tabIndex = -1; // the panel lists the same topics
byId("labels").append(...labels.map(({ element }) => element));

let lit = null, chosen = null, waiting = false;

const screenX = (x) => view.width / 2 + (x - view.x) * view.scale;
const screenY = (y) => view.height / 2 + (y - view.y) * view.scale;
const X = (at) => screenX(places[2 * at]), Y = (at) => screenY(places[2 * at + 1]);
const ink = () => getComputedStyle(document.body).color;

function radius(at) {
  const base = Math.min(6, Math.max(0.6, 0.17 * Math.sqrt(view.width * view.height * view.zoom / ids.length)));
  return meanDegree ? base * Math.min(3, 0.6 + 0.45 * Math.sqrt(degrees[at] / meanDegree)) : base;
}

function cleared(canvas) {
  canvas.width = view.width * devicePixelRatio;
  canvas.height = view.height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function circle(pen, at, r) {
  pen.beginPath();
  pen.arc(X(at), Y(at), r, 0, 2 * Math.PI);
}

function line(pen, from, to) {
  pen.beginPath();
  pen.moveTo(X(from), Y(from));
  pen.lineTo(X(to), Y(to));
  pen.stroke();
}

function drawDots(pen, wanted, alpha, least = 0) {
  pen.globalAlpha = alpha;
  for (const topic of bySize) {
    pen.fillStyle = topic.colour;
    for (const at of members[topic.number]) {
      const x = X(at), y = Y(at);
      if (!wanted(at) || x < -20 || y < -20 || x > view.width + 20 || y > view.height + 20) continue;
      const r = Math.max(least, radius(at));
      if (r < 1.1) pen.fillRect(x - r, y - r, 2 * r, 2 * r); // far quicker, and as good at this size
      else circle(pen, at, r), pen.fill();
    }
  }
}

function draw() {
  waiting = false;
  view.width = stage.clientWidth;
  view.height = stage.clientHeight;
  view.scale = view.zoom * Math.min((view.width - 2 * MARGIN) / extent[0], (view.height - 2 * MARGIN) / extent[1]);
  const pen = cleared(picture), alpha = Math.min(0.4, 4.5 / Math.sqrt(data.lines));
  pen.strokeStyle = ink();
  pen.lineWidth = 0.6;
  pen.globalAlpha = lit ? alpha / 2 : alpha;
  for (let i = 0; i < 2 * data.lines; i += 2) line(pen, links[i], links[i + 1]);
  drawDots(pen, (at) => !lit?.has(at), lit ? 0.13 : 0.85);
  if (lit) drawDots(pen, (at) => lit.has(at), 0.95, lit.size < 300 ? 3.5 : 0);
  marks.classList.toggle("zoomed", view.zoom > 1);
  placeLabels();
  mark(null);
  stage.dataset.lit = lit ? lit.size : ids.length;
}

function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

// Larger topics get their names first; one without room keeps its number, or else gives way.
function placeLabels() {
  const shining = lit && new Set([...lit].map(mainTopic));
  const spots = labels.map(({ topic: { centre: [x, y], documents } }) => {
    const aside = documents > 15 ? 0 : screenY(65535 * y) > 40 ? -21 : 21; // not on top of a few dots
    return [screenX(65535 * x), screenY(65535 * y) + aside];
  });
  const boxes = spots.map(() => null);
  const isFree = (i, [left, right, y]) => boxes.every((box, j) =>
    j === i || !box || Math.abs(box[2] - y) > 23 || box[0] > right + 2 || box[1] < left - 2);
  spots.forEach(([x, y], i) => { if (isFree(i, [x - 14, x + 14, y])) boxes[i] = [x - 14, x + 14, y]; });
  for (const label of labels) label.width ??= label.element.offsetWidth;
  labels.forEach(({ topic, element, width }, i) => {
    const [x, y] = spots[i], wide = [x - width / 2, x + width / 2, y];
    const shift = x < 0 || x > view.width ? 0 : Math.max(2 - wide[0], Math.min(0, view.width - 2 - wide[1]));
    wide[0] += shift;
    wide[1] += shift;
    const faint = Boolean(lit && !shining.has(topic));
    const roomy = labels.length * 22000 < view.width * view.height * view.zoom ** 2 || shining?.size === 1;
    const named = boxes[i] && roomy && !faint && chosen === null && isFree(i, wide);
    if (named) boxes[i] = wide;
    element.hidden = !boxes[i] || chosen !== null;
    element.classList.toggle("short", !named);
    element.classList.toggle("faint", faint);
    element.title = topic.name;
    element.style.transform = `translate(${named ? x + shift : x}px, ${y}px) translate(-50%, -50%)`;
  });
}

// Ring the chosen document, with its links, and the one pointed at.
function mark(pointed) {
  const pen = cleared(marks);
  pen.strokeStyle = ink();
  pen.globalAlpha = 0.4;
  if (chosen !== null) for (const other of lit) line(pen, chosen, other);
  pen.globalAlpha = 1;
  pen.lineWidth = 2;
  for (const at of [chosen, pointed]) {
    if (at !== null) circle(pen, at, Math.max(3.5, radius(at)) + 2.5), pen.stroke();
  }
  tip.hidden = pointed === null;
  if (tip.hidden) return;
  tip.replaceChildren(chip(mainTopic(pointed)), " ", html("bdi", {}, nameOf(pointed)));
  const above = Y(pointed) - tip.offsetHeight - 14;
  tip.style.left = `${Math.max(4, Math.min(view.width - tip.offsetWidth - 4, X(pointed) - tip.offsetWidth / 2))}px`;
  tip.style.top = `${above > 0 ? above : Y(pointed) + 14}px`;
}

// Show these documents brightly, or all of them; `at` is the one whose links are drawn.
function light(documents, at = null) {
  lit = documents && new Set(documents);
  chosen = at;
  if (at !== null && (X(at) < 0 || X(at) > view.width || Y(at) < 0 || Y(at) > view.height)) {
    if (view.zoom > 1) [view.x, view.y] = places.subarray(2 * at, 2 * at + 2);
  }
  redraw();
}

function nearest({ offsetX, offsetY }) {
  let found = null, least = 12 ** 2;
  for (let at = 0; at < ids.length; at++) {
    const distance = (X(at) - offsetX) ** 2 + (Y(at) - offsetY) ** 2 + (lit && !lit.has(at) ? 60 : 0);
    if (distance < least) [found, least] = [at, distance];
  }
  return found;
}

function pan(dx, dy) {
  view.x = Math.max(0, Math.min(extent[0], view.x - dx / view.scale));
  view.y = Math.max(0, Math.min(extent[1], view.y - dy / view.scale));
  redraw();
}

function zoom(factor, x = view.width / 2, y = view.height / 2) {
  factor = Math.max(1, Math.min(MOST_ZOOM, view.zoom * factor)) / view.zoom;
  view.zoom *= factor;
  view.scale *= factor;
  pan((view.width / 2 - x) * (factor - 1), (view.height / 2 - y) * (factor - 1));
  if (view.zoom < 1.001) Object.assign(view, { zoom: 1, x: extent[0] / 2, y: extent[1] / 2 });
}

const KEYS = {
  "+": () => zoom(1.6), "=": () => zoom(1.6), "-": () => zoom(1 / 1.6), 0: () => zoom(0),
  ArrowLeft: () => pan(60, 0), ArrowRight: () => pan(-60, 0),
  ArrowUp: () => pan(0, 60), ArrowDown: () => pan(0, -60),
};

function startMap() {
  let grip = null, travelled = 0;
  marks.onpointerdown = (event) => {
    [grip, travelled] = [event, 0];
    marks.setPointerCapture(event.pointerId);
  };
  marks.onpointermove = (event) => {
    if (!grip) {
      mark(nearest(event));
      marks.style.cursor = tip.hidden ? "" : "pointer";
    } else if (event.pointerId === grip.pointerId) {
      const dx = event.clientX - grip.clientX, dy = event.clientY - grip.clientY;
      [grip, travelled] = [event, travelled + Math.hypot(dx, dy)];
      pan(dx, dy);
    }
  };
  marks.onpointerup = marks.onpointercancel = () => { grip = null; };
  marks.onpointerleave = () => mark(null);
  marks.onclick = (event) => {
    const at = nearest(event);
    if (travelled < 5) location.hash = at === null ? "all" : `document=${at}`;
  };
  marks.onkeydown = (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  };
  stage.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // the plain wheel scrolls the page
    event.preventDefault();
    const { left, top } = stage.getBoundingClientRect();
    zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), event.clientX - left, event.clientY - top);
  }, { passive: false });
  for (const button of byId("zoom").children) button.onclick = KEYS[button.dataset.key];
  new ResizeObserver(() => {
    if (view.width !== stage.clientWidth || view.height !== stage.clientHeight) redraw();
  }).observe(stage);
}
