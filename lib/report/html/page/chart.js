// Draws memory over time, with gaps and marks.
import { data } from "./data.js";
import { byId, setChildren, svg } from "./dom.js";
import { bytesText, secondsText, timeText } from "./units.js";

/** @typedef {import("./data.js").Timeline} Timeline */

const CHART_TOP = 16;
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

/** @type {(line: Timeline, width: number, bottom: number) => SVGElement[]} */
function curves({ points, limit }, width, bottom) {
  const highest = Math.max(4, limit, ...points.flat());
  /** @param {number} bytes */
  const y = (bytes) => (bottom - (bytes / highest) * (bottom - CHART_TOP)).toFixed(1);
  /** @param {number} series */
  const stairs = (series) =>
    points.map((point, i) => `V${y(point[series])}H${((i + 1) / points.length) * width}`).join("");
  const parts = [svg("path", { class: "level", d: `M0 ${bottom}${stairs(0)}V${bottom}` })];
  if (points.some(([, rss]) => rss)) {
    parts.push(svg("path", { class: "rss", d: `M0 ${y(points[0][1])}${stairs(1)}` }));
  }
  if (limit) {
    parts.push(svg("path", { class: "limit", d: `M0 ${y(limit)}H${width}` }));
    const place = { class: "limit-name", x: 4, y: Number(y(limit)) + 13 };
    parts.push(svg("text", place, `limit ${bytesText(limit)}`));
  }
  // A power of two, so that no label is rounded.
  const step = 2 ** Math.ceil(Math.log2(highest / 4));
  for (let bytes = 0; bytes <= highest; bytes += step) {
    const label = bytesText(bytes).replace(".0 ", " ");
    parts.unshift(svg("path", { class: "rule", d: `M0 ${y(bytes)}H${width}` }));
    parts.push(svg("text", { class: "size", x: -8, y: y(bytes) }, label));
  }
  return parts;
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
    parts.push(svg("text", { class: "mark-name", x: left, y: 10 }, name));
    free = left + (name.length + 1) * LETTER_WIDTH;
  }
  return parts;
}

/** @param {Timeline} line */
export function drawChart(line) {
  const { clientWidth: width, clientHeight: height } = byId("plot");
  const bottom = height - AXIS_HEIGHT;
  setChildren(byId("chart"), [...curves(line, width, bottom), ...times(line, width, bottom)]);
}
