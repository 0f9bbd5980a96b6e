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
  return pen;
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
  pen.globalAlpha = highlight.lit ? lineAlpha / 2 : lineAlpha;
  for (let i = 0; i < lines.length; i += 2) line(pen, lines[i], lines[i + 1]);
  eachLayer(shown, (colour, opacity, documents) => {
    [pen.fillStyle, pen.globalAlpha] = [colour, opacity];
    for (const at of documents) {
      const r = shown.radius(at);
      // A square is far quicker, and as good at this size.
      if (r < 1.1) pen.fillRect(shown.X(at) - r, shown.Y(at) - r, 2 * r, 2 * r);
      else circle(pen, at, r).fill();
    }
  });
  marks.classList.toggle("zoomed", view.zoom > 1);
  const visible = view.zoom > 1 ? inView(shown, [...ids.keys()]).length : ids.length;
  byId("part").hidden = visible === ids.length;
  byId("part").textContent =
    `Part of the map: ${number(visible)} of ${counted(ids.length, "document")}`;
  drawLabels();
  mark(null);
  stage.dataset.lit = highlight.lit?.size ?? ids.length;
}

function drawLabels() {
  const shining = highlight.lit && tallyOf([...highlight.lit]),
    isFaint = (topic) => shining?.has(topic) === false;
  const nameFor = (topic, labels) =>
    !isFaint(topic) &&
    (labels * 14000 < shown.width * shown.height || shining?.size === 1) &&
    shortName(topic);
  // The panel lists the same topics, so the keyboard passes these by.
  const link = (box) =>
    svg(
      "a",
      {
        href: address({ topic: box.topic.number }),
        tabindex: -1,
        opacity: isFaint(box.topic) ? 0.45 : 1,
      },
      svg("title", {}, box.topic.name),
      labelShape(box, "var(--card)"),
    );
  refill(byId("labels"), highlight.chosen === null && placedLabels(shown, nameFor, 20).map(link));
}

function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

// Ring the chosen document, with its links, and the one pointed at.
function mark(pointed) {
  const pen = cleared(marks),
    { X, Y } = shown,
    { lit, chosen } = highlight;
  pen.globalAlpha = 0.4;
  if (chosen !== null) for (const other of lit) line(pen, chosen, other);
  pen.globalAlpha = 1;
  pen.lineWidth = 2;
  for (const at of [chosen, pointed]) {
    if (at !== null) circle(pen, at, Math.max(3.5, shown.radius(at)) + 2.5).stroke();
  }
  tip.hidden = pointed === null || !shown.holds(X(pointed), Y(pointed));
  if (tip.hidden) return;
  tip.replaceChildren(chip(mainTopic(pointed)), " ", html("bdi", {}, nameOf(pointed)));
  const above = Y(pointed) - tip.offsetHeight - 14;
  const left = Math.min(shown.width - tip.offsetWidth - 4, X(pointed) - tip.offsetWidth / 2);
  tip.style.left = `${Math.max(4, left)}px`;
  tip.style.top = `${above > 0 ? above : Y(pointed) + 14}px`;
}

// Moves a zoomed map, and widens it as far as needed, unless it already shows most of these.
function bringIntoView(documents) {
  const { width, height } = shown;
  if (inView(projection(width, height), documents).length >= 0.75 * documents.length) return;
  // Outliers are left out, or they would always call for the whole map.
  const [xs, ys] = [0, 1].map((axis) => {
    const sorted = Uint16Array.from(documents, (at) => places[2 * at + axis]).sort(),
      skipped = Math.floor(sorted.length / 10);
    return [sorted[skipped], sorted.at(-1 - skipped)];
  });
  const scale = 0.8 * Math.min(width / (xs[1] - xs[0]), height / (ys[1] - ys[0]));
  [view.x, view.y] = [sum(xs) / 2, sum(ys) / 2];
  zoom(Math.min(1, scale / projection(width, height).scale));
}

// Show these documents brightly, or all of them. `meaning` says in a caption which they are, and
// `at` is the one whose links are drawn.
function light(documents, meaning, at = null) {
  Object.assign(highlight, { lit: documents && new Set(documents), meaning, chosen: at });
  if (documents && view.zoom > 1) bringIntoView(at === null ? documents : [at]);
  redraw();
}

function nearest({ offsetX, offsetY, pointerType }) {
  let found = null,
    least = (pointerType === "touch" ? 20 : 12) ** 2;
  for (let at = 0; at < ids.length; at++) {
    const distance =
      (shown.X(at) - offsetX) ** 2 +
      (shown.Y(at) - offsetY) ** 2 +
      (highlight.lit?.has(at) === false ? 60 : 0);
    if (distance < least) [found, least] = [at, distance];
  }
  return found;
}

function pan(dx, dy) {
  if (view.zoom === 1) return; // the whole map stays whole
  const { scale } = projection(shown.width, shown.height);
  view.x = clamped(view.x - dx / scale, 0, extent[0]);
  view.y = clamped(view.y - dy / scale, 0, extent[1]);
  redraw();
}

function zoom(factor, x = shown.width / 2, y = shown.height / 2) {
  factor = clamped(view.zoom * factor, 1, MOST_ZOOM) / view.zoom;
  view.zoom *= factor;
  pan((shown.width / 2 - x) * (factor - 1), (shown.height / 2 - y) * (factor - 1));
  if (view.zoom < 1.001) Object.assign(view, { zoom: 1, x: extent[0] / 2, y: extent[1] / 2 });
  redraw();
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
  byId("labels").setAttribute("font-family", FONT);
  forPrint.set("map", () =>
    refill(
      byId("printed-map"),
      html("div", { class: "portrait" }, mapFigure(shown)),
      html("div", { class: "landscape" }, mapFigure(shown, 540)),
    ),
  );
  byId("map-buttons").append(saveButtons("map", { figure: () => mapFigure(shown) }));
  let grip = null,
    travelled = 0;
  marks.onpointerdown = (event) => {
    if (event.button) return; // a menu opens, and the release is never reported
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
    if (travelled >= 5) return;
    go(at === null ? {} : { document: ids[at] });
    if (at !== null) revealPanel();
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
        Math.exp(-clamped(event.deltaY, -40, 40) / 100),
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
