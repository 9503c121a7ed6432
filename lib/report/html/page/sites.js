// The table's rows: what each line, function, module, process or thread accounts for.
import { amounts, groupCells, sumOf } from "./amounts.js";
import { cellHeadline, cellStack, firstAlike, frames, stackFrame, stackParent } from "./data.js";
import { frameMatches, textMatches } from "./search.js";
import { state } from "./state.js";
import { ownerLabel, ownerOf } from "./tree.js";
import { placeText } from "./units.js";

/**
 * @typedef {object} Site
 * @property {string} label
 * @property {string} place
 * @property {import("./amounts.js").Sum} own What is blamed on it.
 * @property {number} under The width of all stacks that pass through it.
 */

/** @param {import("./data.js").Frame} frame */
const moduleOf = (frame) => frame.module || frame.file || "[no module]";

/** @type {Record<string, (frame: import("./data.js").Frame) => string>} */
const ROW_KEYS = {
  line: (frame) => `${frame.label}\n${frame.file}\n${frame.line}`,
  function: (frame) => `${frame.label}\n${frame.python ? frame.file : ""}`,
  module: moduleOf,
};

/** Whether no caller of each stack is in the same row, so that recursion counts once. @param {Int32Array} rowOf */
function findOutermost(rowOf) {
  const firstChild = new Int32Array(stackParent.length);
  const sibling = new Int32Array(stackParent.length);
  for (let stack = 1; stack < stackParent.length; stack++) {
    sibling[stack] = firstChild[stackParent[stack]];
    firstChild[stackParent[stack]] = stack;
  }
  const outermost = new Uint8Array(stackParent.length);
  const open = new Int32Array(frames.length);
  for (let stack = firstChild[0]; stack;) {
    outermost[stack] = Number(!open[rowOf[stackFrame[stack]]]++);
    let next = firstChild[stack];
    for (; stack && !next; stack = stackParent[stack]) {
      open[rowOf[stackFrame[stack]]]--;
      next = sibling[stack];
    }
    stack = next;
  }
  return outermost;
}

/** @type {Record<string, {rowOf: Int32Array, outermost: Uint8Array}>} */
const groupings = {};

/** @param {string} kind */
function frameSites(kind) {
  if (!groupings[kind]) {
    const rowOf = firstAlike(frames, ROW_KEYS[kind]);
    groupings[kind] = { rowOf, outermost: findOutermost(rowOf) };
  }
  const { rowOf, outermost } = groupings[kind];
  const underStack = new Float64Array(stackParent.length);
  const underRow = new Float64Array(frames.length);
  for (const cell of amounts.cells) underStack[cellStack[cell]] += amounts.widths[cell];
  for (let stack = stackParent.length - 1; stack; stack--) {
    underStack[stackParent[stack]] += underStack[stack];
    if (outermost[stack]) underRow[rowOf[stackFrame[stack]]] += underStack[stack];
  }
  const blamed = groupCells(amounts.cells, (cell) => rowOf[cellHeadline[cell]]);
  return frames.flatMap((frame, row) => {
    if (!blamed.has(row) && !underRow[row]) return [];
    const label = kind === "module" ? moduleOf(frame) : frame.label;
    if (state.search && !(kind === "module" ? textMatches(label) : frameMatches(frame))) return [];
    const place = kind === "module" ? "" : placeText(frame, kind === "line");
    return { label, place, own: sumOf(blamed.get(row) ?? []), under: underRow[row] };
  });
}

/** Only those that match the search. @returns {Site[]} */
export function findSites() {
  const kind = state.rows;
  if (kind in ROW_KEYS) return frameSites(kind);
  return [...groupCells(amounts.cells, (cell) => ownerOf(kind, cell))]
    .map(([owner, cells]) => {
      const own = sumOf(cells);
      return { label: ownerLabel(kind, owner), place: "", own, under: own.width };
    })
    .filter((site) => textMatches(site.label));
}
