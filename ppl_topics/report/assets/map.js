// The map on the screen. One canvas holds the documents and links; another, what is pointed at.
const stage = byId("stage"),
  picture = byId("picture"),
  marks = byId("marks"),
  tip = byId("tip");
const MOST_ZOOM = 200;

let shown = projection(1, 1),
  waiting = false;

const ink = () => getComputedStyle(document.body).color;

function cleared(canvas) {
  canvas.width = shown.width * devicePixelRatio;
  canvas.height = shown.height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = ink();
  return pen;
}

function circle(pen, at, r) {
  pen.beginPath();
  pen.arc(shown.X(at), shown.Y(at), r, 0, 2 * Math.PI);
}

function line(pen, from, to) {
  pen.beginPath();
  pen.moveTo(shown.X(from), shown.Y(from));
  pen.lineTo(shown.X(to), shown.Y(to));
  pen.stroke();
}

function draw() {
  waiting = false;
  if (!stage.clientWidth) return; // hidden, as in print
  shown = projection(stage.clientWidth, stage.clientHeight);
  const pen = cleared(picture);
  pen.lineWidth = 0.6;
  pen.globalAlpha = lit ? lineAlpha / 2 : lineAlpha;
  for (let i = 0; i < lines.length; i += 2) line(pen, lines[i], lines[i + 1]);
  eachLayer(shown, (colour, opacity, documents) => {
    [pen.fillStyle, pen.globalAlpha] = [colour, opacity];
    for (const at of documents) {
      const r = shown.radius(at);
      // A square is far quicker, and as good at this size.
      if (r < 1.1) pen.fillRect(shown.X(at) - r, shown.Y(at) - r, 2 * r, 2 * r);
      else (circle(pen, at, r), pen.fill());
    }
  });
  marks.classList.toggle("zoomed", view.zoom > 1);
  // The panel lists the same topics, so the keyboard passes these by.
  refill(
    filled(byId("labels"), { "font-family": FONT }, []),
    mapLabels(shown, "var(--card)").map((node) =>
      svg(
        "a",
        { href: address({ topic: node.dataset.label }), tabindex: -1 },
        svg("title", {}, topics[node.dataset.label].name),
        node,
      ),
    ),
  );
  mark(null);
  stage.dataset.lit = lit ? lit.size : ids.length;
}

function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

// Ring the chosen document, with its links, and the one pointed at.
function mark(pointed) {
  const pen = cleared(marks),
    { X, Y } = shown;
  pen.globalAlpha = 0.4;
  if (chosen !== null) for (const other of lit) line(pen, chosen, other);
  pen.globalAlpha = 1;
  pen.lineWidth = 2;
  for (const at of [chosen, pointed]) {
    if (at !== null) (circle(pen, at, Math.max(3.5, shown.radius(at)) + 2.5), pen.stroke());
  }
  tip.hidden = pointed === null;
  if (tip.hidden) return;
  tip.replaceChildren(chip(mainTopic(pointed)), " ", html("bdi", {}, nameOf(pointed)));
  const above = Y(pointed) - tip.offsetHeight - 14;
  const left = Math.min(shown.width - tip.offsetWidth - 4, X(pointed) - tip.offsetWidth / 2);
  tip.style.left = `${Math.max(4, left)}px`;
  tip.style.top = `${above > 0 ? above : Y(pointed) + 14}px`;
}

// Show these documents brightly, or all of them; `at` is the one whose links are drawn.
function light(documents, at = null) {
  lit = documents && new Set(documents);
  chosen = at;
  if (at !== null && view.zoom > 1 && !shown.holds(shown.X(at), shown.Y(at)))
    [view.x, view.y] = places.subarray(2 * at, 2 * at + 2);
  redraw();
}

function nearest({ offsetX, offsetY, pointerType }) {
  let found = null,
    least = (pointerType === "touch" ? 20 : 12) ** 2;
  for (let at = 0; at < ids.length; at++) {
    const distance =
      (shown.X(at) - offsetX) ** 2 + (shown.Y(at) - offsetY) ** 2 + (lit && !lit.has(at) ? 60 : 0);
    if (distance < least) [found, least] = [at, distance];
  }
  return found;
}

function pan(dx, dy) {
  const { scale } = projection(shown.width, shown.height);
  view.x = Math.max(0, Math.min(extent[0], view.x - dx / scale));
  view.y = Math.max(0, Math.min(extent[1], view.y - dy / scale));
  redraw();
}

function zoom(factor, x = shown.width / 2, y = shown.height / 2) {
  factor = Math.max(1, Math.min(MOST_ZOOM, view.zoom * factor)) / view.zoom;
  view.zoom *= factor;
  pan((shown.width / 2 - x) * (factor - 1), (shown.height / 2 - y) * (factor - 1));
  if (view.zoom < 1.001) Object.assign(view, { zoom: 1, x: extent[0] / 2, y: extent[1] / 2 });
}

const KEYS = {
  "+": () => zoom(1.6),
  "=": () => zoom(1.6),
  "-": () => zoom(1 / 1.6),
  0: () => zoom(0),
  ArrowLeft: () => pan(60, 0),
  ArrowRight: () => pan(-60, 0),
  ArrowUp: () => pan(0, 60),
  ArrowDown: () => pan(0, -60),
};

function startMap() {
  byId("map-buttons").append(saveButtons("map", { figure: mapFigure }));
  let grip = null,
    travelled = 0;
  marks.onpointerdown = (event) => {
    [grip, travelled] = [event, 0];
    marks.setPointerCapture(event.pointerId);
  };
  marks.onpointermove = (event) => {
    if (!grip) {
      mark(nearest(event));
      marks.style.cursor = tip.hidden ? "" : "pointer";
    } else if (event.pointerId === grip.pointerId) {
      const dx = event.clientX - grip.clientX,
        dy = event.clientY - grip.clientY;
      [grip, travelled] = [event, travelled + Math.hypot(dx, dy)];
      pan(dx, dy);
    }
  };
  marks.onpointerup = marks.onpointercancel = () => {
    grip = null;
  };
  marks.onpointerleave = () => mark(null);
  marks.onclick = (event) => {
    const at = nearest(event);
    if (travelled < 5) go(at === null ? {} : { document: ids[at] });
  };
  marks.onkeydown = (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  };
  stage.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // the plain wheel scrolls the page
      event.preventDefault();
      const { left, top } = stage.getBoundingClientRect();
      zoom(
        Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100),
        event.clientX - left,
        event.clientY - top,
      );
    },
    { passive: false },
  );
  for (const button of byId("zoom").children) button.onclick = KEYS[button.dataset.key];
  new ResizeObserver(() => {
    if (shown.width !== stage.clientWidth || shown.height !== stage.clientHeight) redraw();
  }).observe(stage);
}
