// The call tree of the chosen amounts. A branch is worked out only when it is drawn.
import { amounts, groupCells, sumOf } from "./amounts.js";
import { cellHeadline, cellStack, frames, stackFrame, stackParent } from "./data.js";
import { graphFrames, innermostMarked, ownerOf, rowName } from "./rows.js";
import { SELECTION_CHOICES, frameMatches, selection, textMatches } from "./selection.js";
import { state, watch } from "./state.js";

/** The choices that the tree depends on. @type {import("./state.js").Choice[]} */
export const TREE_CHOICES = [...SELECTION_CHOICES, "split", "inverted"];

/** @type {import("./state.js").Choice[]} */
export const MATCH_CHOICES = [...TREE_CHOICES, "search"];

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
const blamedStack = cellStack.map((leaf, cell) => {
  let stack = leaf;
  while (stack && stackFrame[stack] !== cellHeadline[cell]) stack = stackParent[stack];
  return stack || leaf;
});

const ownerDepth = () => (state.split === "all" ? 0 : 1);

/** A cell's own frame at a depth of the graph, or null if it has none. @type {(cell: number, depth: number) => number | null} */
function frameAt(cell, depth) {
  const calls = depth - ownerDepth();
  const wanted = state.inverted ? stackDepth[blamedStack[cell]] + 1 - calls : calls;
  if (calls < 1 || wanted < 1 || wanted > stackDepth[cellStack[cell]]) return null;
  return stackFrame[ancestorAt(cellStack[cell], wanted)];
}

/** The key of a cell's branch at a depth, or null if it ends sooner. @type {(cell: number, depth: number) => number | null} */
function keyAt(cell, depth) {
  if (depth === ownerDepth()) return -1 - ownerOf(state.split, cell);
  const frame = frameAt(cell, depth);
  return frame === null ? null : graphFrames()[frame];
}

/** @returns {Branch} */
export function newRoot() {
  const { cells } = selection;
  return { key: 0, label: "all", frame: null, parent: null, depth: 0, cells, sum: sumOf(cells) };
}

/** Those that have a width, the widest first. @param {Branch} parent */
export function childrenOf(parent) {
  const depth = parent.depth + 1;
  parent.children ??= [...groupCells(parent.cells, (cell) => keyAt(cell, depth))]
    .map(([key, cells]) => {
      const frame = key < 0 ? null : frames[key];
      const label = frame?.label ?? rowName(state.split, -1 - key).label;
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

/** The value of `state.zoom` that stands for a branch. @param {Branch} branch */
export const zoomOf = ({ cells, depth }) => (depth ? `${cells[0]}.${depth}` : "");

/** The branch that the zoom stands for, or its nearest caller that has a width. @param {Branch} root */
export function zoomedIn(root) {
  const [cell, depth] = state.zoom.split(".").map(Number);
  let found = root;
  while (found.depth < depth && cell in cellStack) {
    const key = keyAt(cell, found.depth + 1);
    const child = childrenOf(found).find((each) => each.key === key);
    if (!child) break;
    found = child;
  }
  return found;
}

/** The frames that the search, or else the chosen row, marks; and the parts of stacks that end in one. */
function findMarks() {
  const marked = state.search ? frames.map(frameMatches) : selection.marked;
  const innermost = innermostMarked(marked);
  const outermost = new Int32Array(innermost.length);
  innermost.forEach((own, stack) => (outermost[stack] = outermost[stackParent[stack]] || own));
  return { marked, innermost, outermost };
}

/** @type {ReturnType<typeof findMarks>} */
let marks;
watch(MATCH_CHOICES, () => (marks = findMarks()));

export const hasMarks = () => marks.marked.length > 0;

/** @param {number} cell */
const ownerMatches = (cell) =>
  !!state.search &&
  ownerDepth() > 0 &&
  textMatches(rowName(state.split, ownerOf(state.split, cell)).label);

/** The first depth of the graph at which a cell is marked, or 0. @param {number} cell */
export function matchDepth(cell) {
  if (ownerMatches(cell)) return 1;
  const top = blamedStack[cell];
  const stack = state.inverted ? marks.innermost[top] : marks.outermost[cellStack[cell]];
  if (!stack) return 0;
  return (
    ownerDepth() + (state.inverted ? stackDepth[top] + 1 - stackDepth[stack] : stackDepth[stack])
  );
}

/** Any line of a function can be the one that is marked. @param {Branch} branch */
export function isMarked({ cells, depth, frame }) {
  if (!frame) return depth > 0 && ownerMatches(cells[0]);
  return cells.some((cell) => marks.marked[frameAt(cell, depth) ?? -1]);
}

/** Whether a match is in a branch or beneath it. @param {Branch} branch */
export const leadsToMark = ({ cells, depth }) =>
  cells.some((cell) => amounts.widths[cell] > 0 && matchDepth(cell) >= depth);

/** A zoom for each branch in which these cells first match, the widest first. @param {number[]} cells */
export function matchesIn(cells) {
  /** @type {Map<string, {zoom: string, width: number}>} */
  const found = new Map();
  for (const cell of cells.filter((each) => amounts.widths[each] > 0)) {
    const depth = matchDepth(cell);
    const path = Array.from({ length: depth }, (_, i) => keyAt(cell, i + 1)).join();
    const match = found.get(path) ?? { zoom: `${cell}.${depth}`, width: 0 };
    match.width += amounts.widths[cell];
    found.set(path, match);
  }
  return [...found.values()].sort((a, b) => b.width - a.width).map(({ zoom }) => zoom);
}

/**
 * The line that stands for a branch: its widest, of those that are marked if any is. Above the
 * frames, that of the chosen row or the one that is blamed most.
 * @param {Branch} branch
 */
export function lineOfBranch({ cells, depth, frame }) {
  /** @param {number} cell */
  const ownLine = (cell) => {
    if (frame) return frameAt(cell, depth);
    const marked = marks.innermost[cellStack[cell]];
    return marked ? stackFrame[marked] : cellHeadline[cell];
  };
  const lines = [...groupCells(cells, ownLine)].map(([id, own]) => {
    return { id, marked: Number(!!marks.marked[id]), width: sumOf(own).width };
  });
  return frames[lines.sort((a, b) => b.marked - a.marked || b.width - a.width)[0]?.id];
}
