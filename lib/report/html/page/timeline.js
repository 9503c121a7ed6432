// Selects a range of slices, by dragging on the chart or with keys on its two handles.
import { AMOUNT_CHOICES, amounts } from "./amounts.js";
import { chartSpan, drawChart, pointLength } from "./chart.js";
import { data } from "./data.js";
import { byId, cssPercent, fill } from "./dom.js";
import { choose, isWholeRun, sliceCount, sliceTime, state, watch } from "./state.js";
import { bytesText, durationText, timeText } from "./units.js";

const plot = byId("plot");
const SHORTEST_DRAG = 3;

const levelName =
  { all: "Total", pool: "Pool blocks", anonymous: "Anonymous maps", file: "File maps" }[
    data.memory
  ] ?? "Heap";

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

const selectAll = () => choose({ from: 0, to: sliceCount });

/** @type {(line: import("./data.js").Timeline, x: number) => number} */
function pointAt({ points }, x) {
  const { left, width } = plot.getBoundingClientRect();
  return clamp(Math.floor(((x - left) / width) * points.length), 0, points.length - 1);
}

/** @param {import("./data.js").Timeline} line */
function listenToPointer(line) {
  /** @param {number} x */
  const sliceAt = (x) => Math.floor(pointAt(line, x) / line.pointsInSlice);
  /** @type {{x: number, anchor: number, moved: boolean, onHandle: boolean} | null} */
  let drag = null;
  plot.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    const { id } = /** @type {Element} */ (event.target);
    const fixedEnd = { from: state.to - 1, to: state.from }[id];
    const anchor = fixedEnd ?? sliceAt(event.clientX);
    drag = { x: event.clientX, anchor, moved: false, onHandle: fixedEnd !== undefined };
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const point = pointAt(line, event.clientX);
    const [level, rss] = line.points[point];
    const time = timeText(line.start + point * pointLength(line));
    byId("reading").textContent =
      `${time}: ${levelName} ${bytesText(level)}${rss ? `, RSS ${bytesText(rss)}` : ""}`;
    if (!drag || !(drag.moved ||= Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG)) return;
    const slice = sliceAt(event.clientX);
    choose({ from: Math.min(drag.anchor, slice), to: Math.max(drag.anchor, slice) + 1 });
  });
  plot.addEventListener("lostpointercapture", () => {
    if (drag && !drag.moved && !drag.onHandle) selectAll();
    drag = null;
  });
  plot.addEventListener("pointerleave", () => (byId("reading").textContent = ""));
}

/** @type {(end: "from" | "to", event: KeyboardEvent) => void} */
function moveHandle(end, event) {
  const { from, to } = state;
  const far = sliceCount;
  const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };
  const step = { ...steps, PageDown: -10, PageUp: 10, Home: -far, End: far }[event.key];
  if (event.key === "Escape") selectAll();
  if (!step) return;
  event.preventDefault();
  const shift = clamp(step, -from, sliceCount - to);
  if (event.shiftKey) choose({ from: from + shift, to: to + shift });
  else if (end === "from") choose({ from: clamp(from + step, 0, to - 1) });
  else choose({ to: clamp(to + step, from + 1, sliceCount) });
}

/** @param {import("./data.js").Timeline} line */
function showRange(line) {
  /** @param {number} slice */
  const place = (slice) => cssPercent(Math.min(1, (slice * line.sliceLength) / chartSpan(line)));
  for (const end of /** @type {const} */ (["from", "to"])) {
    const values = { "aria-valuemax": sliceCount, "aria-valuenow": state[end] };
    const text = { "aria-valuetext": timeText(sliceTime(state[end])) };
    fill(byId(end), { ...values, ...text }).style.left = place(state[end]);
  }
  byId("shade-before").style.width = place(state.from);
  byId("shade-after").style.left = place(state.to);
  byId("range").textContent =
    `${timeText(sliceTime(state.from))} to ${timeText(sliceTime(state.to))}`;
  byId("whole").hidden = isWholeRun();
  const { time } = amounts.now;
  byId("instant").hidden = time === null;
  byId("instant").style.left = place(((time ?? 0) - line.start) / line.sliceLength);
}

export function startTimeline() {
  const line = data.timeline;
  byId("timeline").hidden = !line;
  if (!line) return;
  byId("legend-level").textContent = levelName;
  byId("legend-rss").hidden = !line.points.some(([, rss]) => rss);
  byId("legend-gap").hidden = !data.gaps.length;
  byId("resolution").textContent =
    `Drag to select a range. It snaps to steps of ${durationText(line.sliceLength)}, and counts every ` +
    `event from its start until just before its end. Curves show the highest value in each ${durationText(pointLength(line))}.`;
  listenToPointer(line);
  byId("from").addEventListener("keydown", (event) => moveHandle("from", event));
  byId("to").addEventListener("keydown", (event) => moveHandle("to", event));
  byId("whole").addEventListener("click", () => {
    selectAll();
    byId("from").focus();
  });
  watch(AMOUNT_CHOICES, () => showRange(line));
  drawChart(line);
  addEventListener("resize", () => drawChart(line));
}
