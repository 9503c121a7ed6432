// The call tree of the chosen amounts. A branch is worked out only when it is drawn.
import { amounts, groupCells, sumOf } from "./amounts.js";
import {
  cellHeadline,
  cellStack,
  cellThread,
  data,
  frames,
  graphFrame,
  stackFrame,
  stackParent,
} from "./data.js";
import { state } from "./state.js";

/**
 * @typedef {object} Branch
 * @property {number} key A frame; below 0, a process or thread.
 * @property {string} label
 * @property {import("./data.js").Frame | null} frame
 * @property {Branch | null} parent
 * @property {number} depth
 * @property {number[]} cells
 * @property {import("./amounts.js").Sum} sum
 * @property {Branch[]} [children]
 */

// Skew-binary jump pointers reach any ancestor in a logarithmic number of steps.
const stackDepth = new Int32Array(stackParent.length);
const stackJump = new Int32Array(stackParent.length);
for (let stack = 1; stack < stackParent.length; stack++) {
  const parent = stackParent[stack];
  const jump = stackJump[parent];
  const even =
    stackDepth[parent] - stackDepth[jump] === stackDepth[jump] - stackDepth[stackJump[jump]];
  stackDepth[stack] = stackDepth[parent] + 1;
  stackJump[stack] = even ? stackJump[jump] : parent;
}

/** @type {(stack: number, depth: number) => number} */
function ancestorAt(stack, depth) {
  while (stackDepth[stack] > depth) {
    stack = stackDepth[stackJump[stack]] >= depth ? stackJump[stack] : stackParent[stack];
  }
  return stack;
}

/** An inverted stack starts at the frame to blame, not in the allocator. */
const blamedDepth = cellStack.map((leaf, cell) => {
  let stack = leaf;
  while (stack && stackFrame[stack] !== cellHeadline[cell]) stack = stackParent[stack];
  return stackDepth[stack || leaf];
});

/** @type {(kind: string, cell: number) => number} */
export const ownerOf = (kind, cell) =>
  kind === "thread" ? cellThread[cell] : data.threads[cellThread[cell]][1];

/** @type {(kind: string, owner: number) => string} */
export const ownerLabel = (kind, owner) =>
  kind === "thread" ? data.threads[owner][0] : data.processes[owner];

/** The key of a cell's branch at a depth, or null if it ends sooner. @type {(cell: number, depth: number) => number | null} */
function keyAt(cell, depth) {
  const calls = state.split === "all" ? depth : depth - 1;
  if (!calls) return -1 - ownerOf(state.split, cell);
  const wanted = state.inverted ? blamedDepth[cell] + 1 - calls : calls;
  if (wanted < 1 || wanted > stackDepth[cellStack[cell]]) return null;
  return graphFrame[stackFrame[ancestorAt(cellStack[cell], wanted)]];
}

/** @returns {Branch} */
export function newRoot() {
  const { cells } = amounts;
  return { key: 0, label: "all", frame: null, parent: null, depth: 0, cells, sum: sumOf(cells) };
}

/** Those that have a width, the widest first. @param {Branch} parent */
export function childrenOf(parent) {
  const depth = parent.depth + 1;
  parent.children ??= [...groupCells(parent.cells, (cell) => keyAt(cell, depth))]
    .map(([key, cells]) => {
      const frame = key < 0 ? null : frames[key];
      const label = frame?.label ?? ownerLabel(state.split, -1 - key);
      return { key, label, frame, parent, depth, cells, sum: sumOf(cells) };
    })
    .filter((child) => child.sum.width > 0)
    .sort((a, b) => b.sum.width - a.sum.width || a.key - b.key);
  return parent.children;
}

/** From the root to this branch. @param {Branch} branch */
export function pathTo(branch) {
  const path = [branch];
  for (let at = branch.parent; at; at = at.parent) path.push(at);
  return path.reverse();
}

/** The branch of a new tree that is most like one of an old tree. @type {(root: Branch, old: Branch) => Branch} */
export function findAgain(root, old) {
  let found = root;
  for (const { key } of pathTo(old).slice(1)) {
    const child = childrenOf(found).find((each) => each.key === key);
    if (!child) break;
    found = child;
  }
  return found;
}
