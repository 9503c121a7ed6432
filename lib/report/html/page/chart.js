// Draws what was requested above what was in RAM, with gaps and marks.
import { CAUSES, causesAtPoints } from "./causes.js";
import { data } from "./data.js";
import { byId, setChildren, svg } from "./dom.js";
import { bytesText, secondsText, timeText } from "./units.js";

/** @typedef {import("./data.js").Timeline} Timeline */

const PANEL_TOP = 18;
const WIDEST_SHARED_SCALE = 2;
const AXIS_HEIGHT = 18;
const LETTER_WIDTH = 7;

/** @param {Timeline} line */
export const pointLength = (line) => line.sliceLength / line.pointsInSlice;

/** How many seconds the chart is wide. @param {Timeline} line */
export const chartSpan = (line) => line.points.length * pointLength(line);

/** The least of 1, 2, 5, 10... that is at least this. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((step) => step * power >= least) ?? 10);
}

/** @typedef {{width: number, top: number, bottom: number, highest: number}} Panel */

/** @type {(panel: Panel, bytes: number) => string} */
const heightOf = ({ top, bottom, highest }, bytes) =>
  (bottom - (bytes / highest) * (bottom - top - PANEL_TOP)).toFixed(1);

/** @type {(panel: Panel, values: number[], style: string) => SVGElement} */
function stairs(panel, values, style) {
  const x = (/** @type {number} */ i) => ((i / values.length) * panel.width).toFixed(1);
  const steps = values.map((bytes, i) => `V${heightOf(panel, bytes)}H${x(i + 1)}`).join("");
  return svg("path", { class: style, d: `M0 ${panel.bottom}${steps}V${panel.bottom}` });
}

/** @type {(panel: Panel, name: string) => SVGElement[]} */
function scaleOf(panel, name) {
  const parts = [svg("text", { class: "panel-name", x: 6, y: panel.top + 13 }, name)];
  // A power of two, so that no label is rounded.
  const step = 2 ** Math.ceil(Math.log2(panel.highest / 4));
  for (let bytes = 0; bytes <= panel.highest; bytes += step) {
    const y = heightOf(panel, bytes);
    parts.push(svg("path", { class: "rule", d: `M0 ${y}H${panel.width}` }));
    parts.push(svg("text", { class: "size", x: -8, y }, bytesText(bytes).replace(".0 ", " ")));
  }
  return parts;
}

/** @type {(line: Timeline, panel: Panel) => SVGElement[]} */
function residentCurves(line, panel) {
  const rss = line.points.map((point) => point[1]);
  const causes = causesAtPoints(line);
  const tops = rss.map(() => 0);
  const bands = CAUSES.map(({ key }, band) => {
    causes.forEach((scan, point) => (tops[point] += scan?.bytes[band] ?? 0));
    return stairs(panel, tops, `band ${key}`);
  });
  const parts = [
    stairs(panel, rss, "band unscanned"),
    ...bands.reverse(),
    stairs(panel, rss, "rss"),
  ];
  if (line.limit) {
    parts.push(
      svg("path", { class: "limit", d: `M0 ${heightOf(panel, line.limit)}H${panel.width}` }),
    );
  }
  return parts;
}

/** Each panel has a scale of its own, unless one suits both. @type {(line: Timeline, name: string, width: number, bottom: number) => SVGElement[]} */
function curves(line, name, width, bottom) {
  const levels = line.points.map((point) => point[0]);
  const level = Math.max(4, ...levels);
  const rss = Math.max(0, ...line.points.map((point) => point[1]));
  const inRam = Math.max(rss, line.limit);
  const both = Math.max(level, inRam);
  const isShared = both <= WIDEST_SHARED_SCALE * Math.min(level, inRam);
  const middle = rss ? Math.round(bottom / 2) : bottom;
  const upper = { width, top: 0, bottom: middle, highest: isShared ? both : level };
  const parts = [...scaleOf(upper, name), stairs(upper, levels, "level")];
  if (!rss) return parts;
  const lower = { width, top: middle, bottom, highest: isShared ? both : inRam };
  return [...parts, ...scaleOf(lower, "RSS, by cause"), ...residentCurves(line, lower)];
}

/** @type {(line: Timeline, width: number, bottom: number) => SVGElement[]} */
function times(line, width, bottom) {
  const span = chartSpan(line);
  /** @param {number} time */
  const x = (time) => Math.min(width, Math.max(0, ((time - line.start) / span) * width));
  const parts = [];
  const step = roundStep((span * 90) / Math.max(width, 90));
  for (let tick = Math.ceil(line.start / step); tick * step <= line.start + span; tick++) {
    const place = { class: "time", x: x(tick * step), y: bottom + AXIS_HEIGHT - 3 };
    parts.push(svg("text", place, `${secondsText(tick * step)} s`));
  }
  for (const { time, span: length, pid, text } of data.gaps) {
    const wide = Math.max(3, x(time + length) - x(time));
    const box = { class: "gap", x: Math.min(x(time), width - wide), width: wide, height: bottom };
    const title = svg("title", {}, `Gap (${text}) in process ${pid} at ${timeText(time)}`);
    parts.push(svg("rect", box, title));
  }
  let free = 0;
  for (const { time, text } of data.marks) {
    const title = svg("title", {}, `${text}, at ${timeText(time)}`);
    parts.push(svg("path", { class: "mark", d: `M${x(time)} 0V${bottom}` }, title));
    const name = text.length > 24 ? `${text.slice(0, 23)}…` : text;
    const left = Math.min(x(time) + 4, width - name.length * LETTER_WIDTH);
    if (left < free) continue;
    parts.push(svg("text", { class: "mark-name", x: left, y: 0 }, name));
    free = left + (name.length + 1) * LETTER_WIDTH;
  }
  return parts;
}

/** @type {(line: Timeline, levelName: string) => void} */
export function drawChart(line, levelName) {
  const { clientWidth: width, clientHeight: height } = byId("plot");
  const bottom = height - AXIS_HEIGHT;
  setChildren(byId("chart"), [
    ...curves(line, levelName, width, bottom),
    ...times(line, width, bottom),
  ]);
}
