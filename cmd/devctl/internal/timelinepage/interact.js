// Zooming, panning and hover details. Names reach the page only through textContent and the canvas.

const tip = document.getElementById("tip");
const CAUSES = {
  event: "a wait for an event", pool: "added by the pool", staging: "part of a staged copy",
  order: "added because two commands use the same bytes",
};
const NARROWEST_VIEW = 50, HOVER_SLACK = 3;
let framePending = false, addressTimer = 0, drag = null;

function element(tag, text = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function redraw() {
  if (framePending) return;
  framePending = true;
  requestAnimationFrame(() => {
    framePending = false;
    draw();
  });
}

function setView(from, to) {
  const width = Math.min(whole.to - whole.from, Math.max(NARROWEST_VIEW, to - from));
  view.from = Math.max(whole.from, Math.min(from, whole.to - width));
  view.to = view.from + width;
  const resolution = width / 1000;
  document.getElementById("range").textContent =
    `${formatMoment(view.from, resolution)} to ${formatMoment(view.to, resolution)}`;
  hideTip();
}

// move also keeps the view in the address, so that it can be shared.
function move(from, to) {
  setView(from, to);
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => {
    history.replaceState(null, "", `#from=${Math.round(view.from) / 1e6}&to=${Math.round(view.to) / 1e6}`);
  }, 300);
}

function zoom(factor, about = (view.from + view.to) / 2) {
  factor = Math.max(factor, NARROWEST_VIEW / (view.to - view.from));
  move(about - (about - view.from) * factor, about + (view.to - about) * factor);
}

function pan(pixels) {
  const by = pixels * (view.to - view.from) / plotWidth();
  move(view.from + by, view.to + by);
}

function followAddress() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const bound = (key) => {
    const time = parseFloat(fragment.get(key)) * 1e6;
    return Number.isFinite(time) ? time : whole[key];
  };
  if (bound("from") < bound("to")) setView(bound("from"), bound("to")); else setView(whole.from, whole.to);
}

// nearestSpan returns the index of the span at time, or of one within a few pixels of it, or -1.
function nearestSpan(row, time) {
  const after = firstAbove(row.start, time);
  let best = -1, distance = HOVER_SLACK * (view.to - view.from) / plotWidth();
  for (const i of [after, firstAbove(row.reach, time), after - 1]) {
    const away = Math.max(0, row.start[i] - time, time - row.start[i] - row.length[i]);
    if (away <= distance) [best, distance] = [i, away]; // NaN, so false, outside the row
  }
  return best;
}

function pointAt(event) {
  const frame = canvas.getBoundingClientRect();
  const x = event.clientX - frame.left, y = event.clientY - frame.top + scroller.scrollTop;
  const point = { time: toTime(Math.max(x, GUTTER)), index: -1 };
  if (x < GUTTER || event.clientY - frame.top < AXIS) return point;
  point.group = data.groups.find((group) => y >= group.top && y < group.bottom);
  point.lane = point.group?.lanes.find((lane) => y >= lane.top && y < lane.top + lane.height);
  point.row = point.lane?.rows?.[Math.floor((y - point.lane.top) / point.lane.rowHeight)];
  if (point.row) point.index = nearestSpan(point.row, point.time);
  return point;
}

function describeSpan({ group, lane, row, index }) {
  const style = data.styles[row.style[index]], start = row.start[index];
  const length = row.length[index], bytes = row.bytes[index], queued = row.queued[index];
  const facts = [
    ["Kind", KINDS[style.kind].label], ["Where", `${group.title}, ${lane.label}`],
    ["Start", formatMoment(start, 1000)], ["Duration", formatLength(length)],
  ];
  if (bytes > 0) facts.push(["Size", formatBytes(bytes)]);
  if (bytes > 0 && length > 0 && lane.type === "queue") {
    facts.push(["Bandwidth", scaled(bytes * 1e9 / length, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])]);
  }
  if (queued >= 0 && lane.type === "queue") facts.push(["Queued for", formatLength(queued)]);
  if (CAUSES[style.cause]) facts.push(["Cause", CAUSES[style.cause]]);
  if (style.between) facts.push(["Between", style.between]);
  const cause = row.causes?.get(index);
  if (cause) {
    const awaited = data.styles[cause.row.style[cause.index]];
    facts.push(["Waited for", `${awaited.name} on ${cause.row.group.title}, ${cause.row.lane.label}`]);
  }
  const steps = stepsOfSource.get(group.source);
  if (steps && lane.type === "queue") {
    const submitted = start - Math.max(0, queued), i = firstAbove(steps.start, submitted) - 1;
    if (submitted < steps.start[i] + steps.length[i]) facts.push(["Step", data.styles[steps.style[i]].name]);
  }
  return [style.name, facts];
}

function describeMemory({ group, lane, time }) {
  const i = firstAbove(lane.curve.at, time) - 1;
  return [`${group.title}, ${lane.label}`, [
    ["At", formatMoment(time, 1000)],
    ["Live", formatBytes(lane.curve.live[i] ?? 0)], ["Reserved", formatBytes(lane.curve.reserved[i] ?? 0)],
  ]];
}

function hideTip() {
  tip.hidden = true;
  hovered = null;
  redraw();
}

function hover(event) {
  const point = pointAt(event);
  if (point.index < 0 && !point.lane?.curve) {
    if (!tip.hidden) hideTip();
    return;
  }
  if (point.row !== hovered?.row || point.index !== hovered?.index) redraw();
  hovered = point;
  const [title, facts] = point.row ? describeSpan(point) : describeMemory(point);
  const list = element("dl");
  for (const [term, value] of facts) list.append(element("dt", term), element("dd", value));
  tip.replaceChildren(element("b", title), list);
  tip.hidden = false;
  tip.style.left = "0"; // so that it is measured at its full width
  const room = document.documentElement.clientWidth;
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, room - tip.offsetWidth - 8)) + "px";
  const below = event.clientY + 16;
  tip.style.top = (below + tip.offsetHeight < innerHeight ? below : Math.max(0, below - 24 - tip.offsetHeight)) + "px";
}

canvas.addEventListener("wheel", (event) => {
  if (event.clientX - canvas.getBoundingClientRect().left < GUTTER) return; // over the labels, the wheel scrolls
  event.preventDefault();
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan((event.deltaX || event.deltaY) * pixels);
  else zoom(Math.exp(event.deltaY * pixels * 0.003), pointAt(event).time);
}, { passive: false });

canvas.addEventListener("pointerdown", (event) => {
  if (event.button === 0) drag = { x: event.clientX, y: event.clientY };
});
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => { drag = null; });
addEventListener("pointermove", (event) => {
  if (drag) {
    pan(drag.x - event.clientX);
    scroller.scrollTop += drag.y - event.clientY;
    drag = { x: event.clientX, y: event.clientY };
  } else if (event.target === canvas) {
    hover(event);
  }
});
canvas.addEventListener("pointerleave", hideTip);
canvas.addEventListener("dblclick", (event) => {
  const { row, index } = pointAt(event);
  if (index < 0) return;
  const margin = row.length[index] / 20;
  move(row.start[index] - margin, row.start[index] + row.length[index] + margin);
});

const zoomIn = () => zoom(0.5), zoomOut = () => zoom(2), fit = () => move(whole.from, whole.to);
const KEYS = {
  "+": zoomIn, "=": zoomIn, "-": zoomOut, "0": fit,
  ArrowLeft: () => pan(-plotWidth() / 5), ArrowRight: () => pan(plotWidth() / 5),
};
addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
document.getElementById("zoom-in").addEventListener("click", zoomIn);
document.getElementById("zoom-out").addEventListener("click", zoomOut);
document.getElementById("fit").addEventListener("click", fit);
scroller.addEventListener("scroll", hideTip);
addEventListener("hashchange", followAddress);

function refit() {
  resize();
  draw();
}
// The chart also narrows when the page gains a scroll bar, which is no resize of the window.
new ResizeObserver(refit).observe(scroller);

function fillLegend() {
  const used = new Set(data.styles.map((style) => style.kind));
  const entries = Object.keys(KINDS).filter((kind) => used.has(kind)).map((kind) => KINDS[kind]);
  if (data.groups.some((group) => group.lanes.some((lane) => lane.curve))) entries.push(LIVE, RESERVED);
  for (const { label, fill } of entries) {
    const item = element("li", label), swatch = element("i");
    swatch.style.background = fill;
    item.prepend(swatch);
    document.getElementById("legend").append(item);
  }
}

fillLegend();
followAddress();
refit();
