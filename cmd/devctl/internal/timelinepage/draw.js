"use strict";
// Lays out and draws the chart. Times are nanoseconds; lengths are CSS pixels.

const data = JSON.parse(document.getElementById("data").textContent);
const canvas = document.getElementById("chart");
const scroller = document.getElementById("scroller");
const pen = canvas.getContext("2d");

const INK = "#1c2430", MUTED = "#5d6878", RULE = "#e6eaf0", WHITE = "#ffffff", ARROW = "#1c2430b0";
const KINDS = {
  kernel: { label: "kernel", fill: "#3b6fd4", ink: WHITE },
  replay: { label: "replay", fill: "#27408f", ink: WHITE },
  foreign: { label: "foreign work", fill: "#74b3ea", ink: INK },
  upload: { label: "upload", fill: "#f2b134", ink: INK },
  download: { label: "download", fill: "#a765c9", ink: WHITE },
  copy: { label: "device copy", fill: "#f08a4b", ink: INK },
  fill: { label: "fill", fill: "#9c8468", ink: WHITE },
  wait: { label: "queue wait", fill: "#dde1e8", ink: MUTED },
  hidden: { label: "copy hidden", fill: "#27a58a", ink: WHITE },
  exposed: { label: "copy exposed", fill: "#d9372c", ink: WHITE },
  host_wait: { label: "host wait", fill: "#aab3c0", ink: INK },
  growth: { label: "pool growth", fill: "#e37fae", ink: INK },
  step: { label: "step", fill: "#475569", ink: WHITE },
  region: { label: "region", fill: "#c9d8ee", ink: INK },
};
const LIVE = { label: "memory live", fill: "#8fbfd0" }, RESERVED = { label: "reserved", fill: "#dcebf0" };
const ROW_HEIGHT = { steps: 20, host: 18, queue: 26, overlap: 16, memory: 38 };
const GUTTER = 132, AXIS = 24, HEADING = 24, GAP = 2, ARROW_WIDTH = 8;
const FAMILY = getComputedStyle(document.body).fontFamily;

const whole = { from: data.start, to: Math.max(data.end, data.start + 1000) };
const view = { ...whole };
const size = { width: 0, height: 0, content: AXIS };
let hovered = null; // {row, index}

// firstAbove returns the index of the first value above limit in a sorted list.
function firstAbove(values, limit) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] > limit) high = middle; else low = middle + 1;
  }
  return low;
}

const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

// A row's reach is its latest end so far, which is sorted even where spans overlap.
function unpack(row) {
  row.start = new Float64Array(row.advance.length);
  row.reach = new Float64Array(row.advance.length);
  let start = 0, reach = -Infinity;
  row.advance.forEach((advance, i) => {
    row.start[i] = start += advance;
    row.reach[i] = reach = Math.max(reach, start + row.length[i]);
  });
}

const stepsOfSource = new Map(), rowsById = [];
for (const group of data.groups) {
  group.top = size.content;
  size.content += HEADING;
  for (const lane of group.lanes) {
    lane.top = size.content;
    lane.rowHeight = ROW_HEIGHT[lane.type];
    lane.height = lane.rowHeight * (lane.rows ? lane.rows.length : 1);
    size.content += lane.height;
    lane.rows?.forEach((row, i) => {
      unpack(row);
      rowsById[row.id] = Object.assign(row, { group, lane, middle: lane.top + (i + 0.5) * lane.rowHeight });
    });
    if (lane.curve) lane.peak = Math.max(largest(lane.curve.reserved), largest(lane.curve.live), 1);
    if (lane.type === "steps") stepsOfSource.set(group.source, lane.rows[0]);
  }
  group.bottom = size.content += 6;
}
size.content = Math.max(size.content, AXIS + 48);

// A row's causes give the span that each of its waits was for, as {row, index}.
for (let i = 0; i < data.arrows.length; i += 4) {
  const [row, index, causeRow, causeIndex] = data.arrows.slice(i, i + 4);
  (rowsById[row].causes ??= new Map()).set(index, { row: rowsById[causeRow], index: causeIndex });
}

const plotWidth = () => Math.max(1, size.width - GUTTER);
const toX = (time) => GUTTER + (time - view.from) * plotWidth() / (view.to - view.from);
const toTime = (x) => view.from + (x - GUTTER) * (view.to - view.from) / plotWidth();

function scaled(value, base, units) {
  let unit = 0;
  for (; Math.abs(value) >= base && unit < units.length - 1; unit++) value /= base;
  return `${Number(value.toPrecision(4))} ${units[unit]}`;
}
const formatLength = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const formatBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

// formatMoment shows time in milliseconds, as the address does, with enough digits to tell apart a resolution.
function formatMoment(time, resolution) {
  const digits = Math.min(6, Math.max(0, Math.ceil(6 - Math.log10(resolution) - 1e-9)));
  return (time / 1e6).toLocaleString("en-GB", { minimumFractionDigits: digits, maximumFractionDigits: digits }) + " ms";
}

function box(fill, x, y, width, height) {
  pen.fillStyle = fill;
  pen.fillRect(x, y, width, height);
}

// write draws text, shortened to fit a width, and returns the width that it took.
function write(text, x, y, width, fill, font = "12px") {
  pen.font = `${font} ${FAMILY}`;
  let shown = text.slice(0, 400), taken = pen.measureText(shown).width;
  for (let keep = shown.length; taken > width;) {
    keep = Math.min(keep - 1, Math.floor(keep * width / taken));
    if (keep < 3) return 0;
    shown = text.slice(0, keep) + "…";
    taken = pen.measureText(shown).width;
  }
  pen.fillStyle = fill;
  pen.fillText(shown, x, y);
  return taken;
}

function ticks() {
  const rough = Math.max(1, (view.to - view.from) * 120 / plotWidth());
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.ceil(view.from / step), count = Math.floor(view.to / step) - first + 1;
  return { step, times: Array.from({ length: count }, (_, i) => (first + i) * step) };
}

// Spans too thin to draw are stacked in each pixel column by the share of it that they cover, so that a zoomed-out
// view shows how busy a queue was, and a frame needs no more rectangles than it has pixels.
function drawRow(row, top, height) {
  const thin = new Map();
  const last = firstAbove(row.start, view.to);
  for (let i = firstAbove(row.reach, view.from - 1); i < last; i++) {
    const style = data.styles[row.style[i]], kind = KINDS[style.kind];
    const left = Math.max(GUTTER, toX(row.start[i]));
    const right = Math.min(size.width, toX(row.start[i] + row.length[i])), width = right - left;
    if (width >= 2) {
      box(kind.fill, left, top, width > 5 ? width - 1 : width, height);
      if (width > 28 && height > 13) write(style.name, left + 4, top + height / 2 + 0.5, width - 8, kind.ink, "11px");
    } else if (width >= 0) {
      let cover = thin.get(kind);
      if (!cover) thin.set(kind, cover = new Float32Array(size.width + 1));
      for (let x = Math.floor(left); x <= right; x++) cover[x] += Math.min(right, x + 1) - Math.max(left, x) + 1e-6;
    }
  }
  const stacked = new Float32Array(size.width + 1);
  for (const kind of Object.values(KINDS)) {
    thin.get(kind)?.forEach((share, x) => {
      if (share === 0) return;
      const part = Math.min(height, Math.max(3, share * height));
      stacked[x] = Math.min(height, stacked[x] + part);
      box(kind.fill, x, top + height - stacked[x], 1, part);
    });
  }
  if (hovered?.row === row) {
    const start = row.start[hovered.index], left = Math.max(GUTTER, toX(start));
    const right = Math.min(size.width, toX(start + row.length[hovered.index]));
    pen.strokeStyle = INK;
    pen.strokeRect(left - 0.5, top - 0.5, Math.max(2, right - left), height + 1);
  }
}

// Each pixel column shows the highest value in it, so that a brief peak is never lost.
function drawCurve(lane, top, height) {
  const { at, live, reserved } = lane.curve;
  for (const [values, fill] of [[reserved, RESERVED.fill], [live, LIVE.fill]]) {
    pen.beginPath();
    pen.moveTo(GUTTER, top + height);
    for (let x = GUTTER, next = firstAbove(at, view.from); x < size.width; x++) {
      let value = next > 0 ? values[next - 1] : 0;
      for (const end = toTime(x + 1); next < at.length && at[next] <= end; next++) {
        value = Math.max(value, values[next]);
      }
      const y = top + height * (1 - value / lane.peak);
      pen.lineTo(x, y);
      pen.lineTo(x + 1, y);
    }
    pen.lineTo(size.width, top + height);
    pen.fillStyle = fill;
    pen.fill();
  }
}

function drawStepMarks(steps, top, bottom) {
  const first = firstAbove(steps.start, view.from - 1), last = firstAbove(steps.start, view.to);
  if ((last - first) * 12 > plotWidth()) return;
  pen.beginPath();
  for (let i = first; i < last; i++) {
    const x = Math.round(toX(steps.start[i])) + 0.5;
    pen.moveTo(x, top);
    pen.lineTo(x, bottom);
  }
  pen.strokeStyle = "#7c889a";
  pen.setLineDash([3, 3]);
  pen.stroke();
  pen.setLineDash([]);
}

const endOf = ({ row, index }) => row.start[index] + row.length[index];

function drawArrow(cause, wait, colour) {
  const x0 = toX(endOf(cause)), y0 = cause.row.middle, x1 = toX(endOf(wait));
  const down = Math.sign(wait.row.middle - y0) || 1, y1 = wait.row.middle - down * 2;
  pen.strokeStyle = pen.fillStyle = colour;
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
  pen.stroke();
  pen.beginPath();
  pen.arc(x0, y0, 2, 0, 2 * Math.PI);
  pen.moveTo(x1, y1 + down);
  pen.lineTo(x1 - 3.5, y1 - down * 6);
  pen.lineTo(x1 + 3.5, y1 - down * 6);
  pen.fill();
}

// Only waits that are wide enough to see get an arrow, and the one under the pointer, so that arrows never hide a view.
function drawArrows() {
  const least = ARROW_WIDTH * (view.to - view.from) / plotWidth();
  pen.beginPath();
  pen.rect(GUTTER, 0, plotWidth(), size.content);
  pen.clip();
  rowsById.forEach((row) => {
    const last = row.causes ? firstAbove(row.start, view.to) : 0;
    for (let index = firstAbove(row.reach, view.from); index < last; index++) {
      if (row.length[index] >= least && row.causes.has(index)) drawArrow(row.causes.get(index), { row, index }, ARROW);
    }
  });
  const cause = hovered?.row?.causes?.get(hovered.index);
  if (cause) drawArrow(cause, hovered, KINDS.exposed.fill);
}

function drawGroup(group) {
  box("#f3f5f8", 0, group.top, size.width, HEADING - 3);
  const middle = group.top + HEADING / 2 - 1;
  const taken = write(group.title, 6, middle, size.width - 12, INK, "600 12px");
  write(group.detail, taken + 16, middle, size.width - taken - 22, MUTED);
  for (const lane of group.lanes) {
    const centre = lane.top + lane.rowHeight / 2;
    write(lane.label, 14, lane.curve ? centre - 7 : centre, GUTTER - 20, lane.type === "queue" ? INK : MUTED);
    if (lane.curve) {
      write("peak " + formatBytes(lane.peak), 14, centre + 7, GUTTER - 20, MUTED, "10px");
      drawCurve(lane, lane.top + GAP, lane.height - 2 * GAP);
    }
    lane.rows?.forEach((row, i) => drawRow(row, lane.top + i * lane.rowHeight + GAP, lane.rowHeight - 2 * GAP));
  }
  const steps = stepsOfSource.get(group.source);
  if (steps) drawStepMarks(steps, group.top + HEADING - 3, group.bottom);
}

// The canvas is only as tall as what is visible, because a browser refuses one as tall as hundreds of ranks.
function resize() {
  document.getElementById("extent").style.height = size.content + "px";
  size.height = scroller.clientHeight;
  canvas.style.height = size.height + "px";
  size.width = scroller.clientWidth;
  canvas.width = Math.round(size.width * devicePixelRatio);
  canvas.height = Math.round(size.height * devicePixelRatio);
}

function draw() {
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.textBaseline = "middle";
  box(WHITE, 0, 0, size.width, size.height);
  const { step, times } = ticks(), scrolled = scroller.scrollTop;
  for (const time of times) box(RULE, Math.round(toX(time)), 0, 1, size.height);

  pen.save();
  pen.translate(0, -scrolled);
  for (const group of data.groups) {
    if (group.bottom > scrolled && group.top < scrolled + size.height) drawGroup(group);
  }
  drawArrows();
  pen.restore();
  if (data.groups.length === 0) write("Nothing was recorded.", 6, AXIS + 24, size.width, MUTED);

  box(WHITE, 0, 0, size.width, AXIS);
  for (const time of times) {
    const x = Math.round(toX(time));
    box("#c8d0da", x, 5, 1, AXIS - 5);
    if (x < size.width - 70) write(formatMoment(time, step), x + 4, AXIS / 2, 116, MUTED, "11px");
  }
}
