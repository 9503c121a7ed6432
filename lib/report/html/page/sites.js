// The table's rows: what each line, function, module, process or thread accounts for.
import { amounts, groupCells, sumOf } from "./amounts.js";
import { cellHeadline, cellStack, frames, stackFrame, stackParent } from "./data.js";
import { isOwnerKind, ownerOf, rowName, rowsOfFrames } from "./rows.js";
import { frameMatches, textMatches } from "./selection.js";
import { state } from "./state.js";

/**
 * @typedef {object} Site
 * @property {number} row
 * @property {string} label
 * @property {string} place
 * @property {number[]} cells Those that are blamed on it.
 * @property {import("./amounts.js").Sum} own Their sum.
 * @property {number} under The width of all stacks that pass through it.
 */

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

/** @type {Record<string, Uint8Array>} */
const outermostOfKind = {};

/** @param {string} kind */
function frameSites(kind) {
  const rowOf = rowsOfFrames(kind);
  const outermost = (outermostOfKind[kind] ??= findOutermost(rowOf));
  const underStack = new Float64Array(stackParent.length);
  const underRow = new Float64Array(frames.length);
  for (const cell of amounts.cells) underStack[cellStack[cell]] += amounts.widths[cell];
  for (let stack = stackParent.length - 1; stack; stack--) {
    underStack[stackParent[stack]] += underStack[stack];
    if (outermost[stack]) underRow[rowOf[stackFrame[stack]]] += underStack[stack];
  }
  const blamed = groupCells(amounts.cells, (cell) => rowOf[cellHeadline[cell]]);
  const matching = new Set(state.search ? rowOf.filter((_, id) => frameMatches(frames[id])) : []);
  return frames.flatMap((_, row) => {
    if ((!blamed.has(row) && !underRow[row]) || (state.search && !matching.has(row))) return [];
    const cells = blamed.get(row) ?? [];
    return { row, ...rowName(kind, row), cells, own: sumOf(cells), under: underRow[row] };
  });
}

/** Only those that match the search. @returns {Site[]} */
export function findSites() {
  const kind = state.rows;
  if (!isOwnerKind(kind)) return frameSites(kind);
  return [...groupCells(amounts.cells, (cell) => ownerOf(kind, cell))]
    .map(([row, cells]) => {
      const own = sumOf(cells);
      return { row, ...rowName(kind, row), cells, own, under: own.width };
    })
    .filter((site) => textMatches(site.label));
}
