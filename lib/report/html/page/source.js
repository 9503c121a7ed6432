// The source around one frame's line, with what each line accounts for.
import { amounts } from "./amounts.js";
import { cellStack, data, frames, isComparison } from "./data.js";
import { byId, cssPercent, html } from "./dom.js";
import { innermostMarked } from "./rows.js";
import { state } from "./state.js";
import { bytesText, countText, placeText } from "./units.js";

const LINES_AROUND = 6;

/** @type {(file: string, module: string) => string} */
const sourceKey = (file, module) => `${file}\n${module}`;
const sourceFiles = new Map(
  data.sources.map(([file, module, lines]) => [sourceKey(file, module), lines]),
);

/** @param {import("./data.js").Frame} frame */
const linesOf = ({ file, module }) => sourceFiles.get(sourceKey(file, module)) ?? {};

/** @param {import("./data.js").Frame} frame */
export const lineOfSource = (frame) => linesOf(frame)[frame.line]?.trim() ?? "";

/** What is beneath each line of a file, with a stack that recurs counted once. @type {(file: string, numbers: number[]) => number[]} */
function amountsOfLines(file, numbers) {
  const own = amounts.now[state.unit === "bytes" ? "bytes" : "blocks"];
  const used = new Set(frames.filter((frame) => frame.file === file).map(({ line }) => line));
  return numbers.map((number) => {
    if (!used.has(number)) return 0;
    const found = innermostMarked(frames.map((each) => each.line === number && each.file === file));
    return amounts.cells.reduce((sum, cell) => (found[cellStack[cell]] ? sum + own[cell] : sum), 0);
  });
}

/** @param {import("./data.js").Frame} frame */
function sourceRows(frame) {
  const lines = linesOf(frame);
  const around = Array.from(
    { length: 2 * LINES_AROUND + 1 },
    (_, i) => frame.line - LINES_AROUND + i,
  );
  const numbers = around.filter((number) => number in lines);
  const sizes = amountsOfLines(frame.file, numbers);
  // A line that only the earlier of two runs has is in no file now.
  if (!sizes[numbers.indexOf(frame.line)] && (isComparison || !(frame.line in lines))) return [];
  const indents = numbers.map((number) => lines[number].search(/\S/)).filter((at) => at >= 0);
  return numbers.map((number, i) => {
    const text = sizes[i] ? (state.unit === "bytes" ? bytesText : countText)(sizes[i]) : "";
    const size = html("td", { class: "share" }, text);
    size.style.setProperty("--share", cssPercent(sizes[i] / Math.max(...sizes, 1)));
    const code = html("td", { class: "code" }, lines[number].slice(Math.min(...indents)));
    const style = number === frame.line ? { class: "here" } : undefined;
    return html("tr", style, size, html("td", { class: "number" }, String(number)), code);
  });
}

/** @param {import("./data.js").Frame | undefined} frame */
export function showSource(frame) {
  byId("source").hidden = !sourceFiles.size;
  if (!sourceFiles.size) return;
  const rows = frame ? sourceRows(frame) : [];
  byId("source-name").replaceChildren(
    html("b", {}, frame ? placeText(frame, true) : ""),
    html("small", {}, frame?.label ?? ""),
  );
  byId("source-name").title = frame?.file ?? "";
  byId("source-lines").replaceChildren(...rows);
  byId("source-note").textContent = rows.length
    ? `${isComparison ? "What each line holds after" : "Each line"}, with all that it calls.`
    : frame
      ? "The page holds no source for this frame: its file was not found, or has changed."
      : "";
}
