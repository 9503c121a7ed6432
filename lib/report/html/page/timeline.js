// Selects a range of slices, by dragging on the chart or with keys on its two handles.
import { choose } from "./address.js";
import { AMOUNT_CHOICES, amounts } from "./amounts.js";
import { CAUSES, causesAtPoints } from "./causes.js";
import { chartSpan, drawChart, pointLength } from "./chart.js";
import { data } from "./data.js";
import { byId, cssPercent, fill, html, onNewWidth } from "./dom.js";
import { isWholeRun, preview, sliceCount, sliceTime, state, watch } from "./state.js";
import { hideTip, showTip } from "./tip.js";
import { bytesText, clamp, durationText, timeText } from "./units.js";

const plot = byId("plot");
const SHORTEST_DRAG = 3;

const levelName =
  {
    all: "Heap, and what no hook saw",
    pool: "Pool blocks",
    anonymous: "Anonymous maps",
    file: "File maps",
  }[data.memory] ?? "Heap";

const selectAll = () => choose({ from: 0, to: sliceCount });

/** @type {(line: import("./data.js").Timeline, x: number) => number} */
function pointAt({ points }, x) {
  const { left, width } = plot.getBoundingClientRect();
  return clamp(Math.floor(((x - left) / width) * points.length), 0, points.length - 1);
}

/** @type {(style: string, name: string, bytes: number) => HTMLElement} */
const readingRow = (style, name, bytes) =>
  html("p", { class: `reading ${style}` }, name, html("b", {}, bytesText(bytes)));

/** @type {(line: import("./data.js").Timeline, point: number, scan: ReturnType<typeof causesAtPoints>[0]) => Node[]} */
function readingAt(line, point, scan) {
  const [level, rss] = line.points[point];
  const parts = [
    html("b", {}, timeText(line.start + point * pointLength(line))),
    readingRow("", levelName, level),
  ];
  if (rss) parts.push(readingRow("", "RSS", rss));
  if (!rss || !scan) return parts;
  const causes = CAUSES.flatMap(({ key, name }, i) =>
    scan.bytes[i] ? readingRow(`swatch ${key}`, name, scan.bytes[i]) : [],
  );
  return [
    ...parts,
    ...causes.reverse(),
    html("p", { class: "note" }, `From the scan at ${timeText(scan.time)}`),
  ];
}

/** Only the causes that can be seen in the chart. @param {import("./data.js").Timeline} line */
function showLegend(line) {
  const rss = Math.max(0, ...line.points.map((point) => point[1]));
  const seen = CAUSES.filter((_, band) => line.bands.some((bytes) => bytes[band] > rss / 200));
  const entries = rss
    ? [
        ...seen.reverse(),
        {
          key: "unscanned",
          name: data.residentIsEstimate ? "Counted twice, or not scanned" : "Not scanned yet",
        },
      ]
    : [];
  if (line.limit)
    entries.push({ key: "limit", name: `The cgroup's limit, ${bytesText(line.limit)}` });
  if (data.gaps.length) entries.push({ key: "gap", name: "Gap" });
  byId("legend").append(
    ...entries.map(({ key, name }) => html("span", { class: `swatch ${key}` }, name)),
  );
  plot.classList.toggle("double", rss > 0);
}

/** @param {import("./data.js").Timeline} line */
function listenToPointer(line) {
  const causes = causesAtPoints(line);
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
    showTip(event, readingAt(line, point, causes[point]));
    if (!drag || !(drag.moved ||= Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG)) return;
    const slice = sliceAt(event.clientX);
    preview({ from: Math.min(drag.anchor, slice), to: Math.max(drag.anchor, slice) + 1 });
  });
  plot.addEventListener("lostpointercapture", () => {
    if (drag && !drag.moved && !drag.onHandle) selectAll();
    else choose({});
    drag = null;
  });
  plot.addEventListener("pointerleave", hideTip);
}

/** @type {(end: "from" | "to", event: KeyboardEvent) => void} */
function moveHandle(end, event) {
  const { from, to } = state;
  const far = sliceCount;
  const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };
  const step = { ...steps, PageDown: -10, PageUp: 10, Home: -far, End: far }[event.key];
  if (!step) return;
  event.preventDefault();
  const shift = clamp(step, -from, sliceCount - to);
  if (event.shiftKey) choose({ from: from + shift, to: to + shift }, "range");
  else if (end === "from") choose({ from: clamp(from + step, 0, to - 1) }, "range");
  else choose({ to: clamp(to + step, from + 1, sliceCount) }, "range");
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
  byId("whole").style.visibility = isWholeRun() ? "hidden" : "";
  const { time } = amounts.now;
  byId("instant").hidden = time === null;
  byId("instant").style.left = place(((time ?? 0) - line.start) / line.sliceLength);
}

export function startTimeline() {
  const line = data.timeline;
  byId("timeline").hidden = !line;
  if (!line) return;
  showLegend(line);
  byId("resolution").textContent =
    `Drag to select a range, in steps of ${durationText(line.sliceLength)}. Curves show the ` +
    `highest value in each ${durationText(pointLength(line))}.`;
  listenToPointer(line);
  byId("from").addEventListener("keydown", (event) => moveHandle("from", event));
  byId("to").addEventListener("keydown", (event) => moveHandle("to", event));
  byId("whole").addEventListener("click", () => {
    selectAll();
    byId("from").focus();
  });
  watch(AMOUNT_CHOICES, () => showRange(line));
  drawChart(line, levelName);
  onNewWidth(plot, () => drawChart(line, levelName));
}
