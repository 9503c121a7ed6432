// Each cell's bytes and blocks for the chosen measure and range.
import {
  LIFETIMES,
  cellStack,
  cellThread,
  cellUnseen,
  data,
  isComparison,
  layerNamed,
  stackFrame,
  stackParent,
} from "./data.js";
import { graphFrames } from "./rows.js";
import { isInRange, state, watch } from "./state.js";

/** The choices that the amounts depend on. @type {import("./state.js").Choice[]} */
export const AMOUNT_CHOICES = ["measure", "life", "unit", "from", "to", "rows"];

/** The first slice of the range in which a layer is highest. @param {import("./data.js").Layer} layer */
function highestSlice({ name, levels }) {
  // As in lib/heap/resident/survey.c, a later scan must be clearly higher.
  const margin = name === "scans" ? 1 + 1 / 256 : 1;
  let best = state.from;
  for (let slice = best; slice < state.to; slice++) {
    if (levels[slice][0] > levels[best][0] * margin) best = slice;
  }
  return best;
}

/** @param {string} name */
function addUpLayer(name) {
  const layer = layerNamed(name) ?? { name, levels: [], steps: [], variances: [] };
  const { levels, steps, variances } = layer;
  const bytes = new Float64Array(cellStack.length);
  const blocks = new Float64Array(cellStack.length);
  const variance = new Float64Array(cellStack.length);
  const first = levels.length ? 0 : state.from;
  const last = levels.length ? highestSlice(layer) : state.to - 1;
  for (let i = 0; i < steps.length; i += 5) {
    if (steps[i + 1] < first || steps[i + 2] > last) continue;
    bytes[steps[i]] += steps[i + 3];
    blocks[steps[i]] += steps[i + 4] / data.oneBlock;
    if (variances.length) variance[steps[i]] += variances[i / 5];
  }
  return {
    bytes,
    blocks,
    variance,
    time: levels.length ? levels[last][1] : null,
    name,
    slice: last,
  };
}

const LAYER_PARTS = /** @type {const} */ (["bytes", "blocks", "variance"]);

/** One layer for each class. What was allocated and is in no other class was not timed. */
function addUpLifetimes() {
  const timed = LIFETIMES.slice(0, -1).map(({ key }) => addUpLayer(key));
  const rest = addUpLayer("allocated");
  for (const part of LAYER_PARTS) {
    for (const layer of timed) layer[part].forEach((value, cell) => (rest[part][cell] -= value));
  }
  cellUnseen.forEach((unseen, cell) => {
    if (!unseen && rest.bytes[cell] > 0 && rest.blocks[cell] > 0) return;
    for (const part of LAYER_PARTS) rest[part][cell] = 0;
  });
  return [...timed, rest];
}

/** @param {ReturnType<typeof addUpLayer>[]} classes */
function chosenLifetimes(classes) {
  const sum = addUpLayer("");
  classes.forEach((layer, i) => {
    if (state.life !== "all" && state.life !== LIFETIMES[i].key) return;
    for (const part of LAYER_PARTS)
      layer[part].forEach((value, cell) => (sum[part][cell] += value));
  });
  return sum;
}

/** The report's highest scan, unless the range leaves it out and has one of its own. */
function residentLayer() {
  const highest = layerNamed("resident")?.levels[0]?.[1];
  const scans = layerNamed("scans")?.levels.slice(state.from, state.to) ?? [];
  const useOwn = highest !== undefined && !isInRange(highest) && scans.some(([level]) => level);
  return useOwn ? "scans" : "resident";
}

/** For each cell, the first that the graph draws in the same place. */
function findTwinCells() {
  /** @type {Map<number, number>} */
  const firsts = new Map();
  /** @type {(key: number, index: number) => number} */
  const first = (key, index) => firsts.get(key) ?? (firsts.set(key, index), index);
  const graphFrame = graphFrames();
  const twinStack = new Int32Array(stackParent.length);
  for (let stack = 1; stack < twinStack.length; stack++) {
    const key = twinStack[stackParent[stack]] * graphFrame.length + graphFrame[stackFrame[stack]];
    twinStack[stack] = first(key, stack);
  }
  firsts.clear();
  return cellStack.map((stack, cell) =>
    first(twinStack[stack] * data.threads.length + cellThread[cell], cell),
  );
}

/**
 * A line that only moved is no change.
 * @param {Float64Array} before
 * @param {Float64Array} after
 */
function changeSizes(before, after) {
  const changes = new Float64Array(after.length);
  findTwinCells().forEach((twin, cell) => (changes[twin] += after[cell] - before[cell]));
  return changes.map(Math.abs);
}

function findAmounts() {
  const layer = state.measure === "resident" ? residentLayer() : state.measure;
  const classes = state.measure === "lifetimes" ? addUpLifetimes() : [];
  const now = classes.length
    ? chosenLifetimes(classes)
    : addUpLayer(isComparison ? data.measure : layer);
  const before = addUpLayer("before");
  const unit = state.unit === "bytes" ? "bytes" : "blocks";
  let widths = state.measure === "before" ? before[unit] : now[unit];
  if (state.measure === "change") widths = changeSizes(before[unit], now[unit]);
  const doubtful = addUpLayer(state.measure === "leaked" ? "doubtful" : "").bytes;
  const cells = [...cellStack.keys()].filter(
    (cell) =>
      now.bytes[cell] ||
      now.blocks[cell] ||
      before.bytes[cell] ||
      before.blocks[cell] ||
      widths[cell],
  );
  return { now, before, widths, doubtful, cells, lives: classes.map((each) => each[unit]) };
}

/** `cells` are those that have any amount. `lives` has each class of lifetime, for that measure. @type {ReturnType<typeof findAmounts>} */
export let amounts;
watch(AMOUNT_CHOICES, () => (amounts = findAmounts()));

/** @param {number[]} cells */
export function sumOf(cells) {
  const { now, before, widths, doubtful } = amounts;
  const sum = {
    width: 0,
    bytes: 0,
    blocks: 0,
    bytesBefore: 0,
    blocksBefore: 0,
    doubtful: 0,
    unseen: 0,
    margin: 0,
  };
  let variance = 0;
  for (const cell of cells) {
    sum.width += widths[cell];
    sum.bytes += now.bytes[cell];
    sum.blocks += now.blocks[cell];
    sum.bytesBefore += before.bytes[cell];
    sum.blocksBefore += before.blocks[cell];
    sum.doubtful += doubtful[cell];
    sum.unseen += cellUnseen[cell] * now.bytes[cell];
    variance += now.variance[cell] + before.variance[cell];
  }
  // The 95% interval of the bytes, or of their change.
  if (variance > 0 && (sum.bytes || sum.bytesBefore))
    sum.margin = Math.round(1.96 * Math.sqrt(variance));
  return sum;
}

/** As in text, a margin under 1% is not worth showing. @type {(margin: number, bytes: number) => boolean} */
export const marginMatters = (margin, bytes) =>
  margin > 0 && margin >= Math.floor(Math.abs(bytes) / 100);

/** Whether a change may be nothing but the chance of sampling. @param {Sum} sum */
export const isNoise = ({ margin, bytes, bytesBefore }) =>
  isComparison && margin > 0 && Math.abs(bytes - bytesBefore) <= margin;

/** How much of these cells is in each class of lifetime. @param {number[]} cells */
export const livesOf = (cells) =>
  amounts.lives.map((values) => cells.reduce((sum, cell) => sum + values[cell], 0));

/** @typedef {ReturnType<typeof sumOf>} Sum */

/**
 * Sorts cells into lists by a key. Those whose key is null are left out.
 * @param {number[]} cells
 * @param {(cell: number) => number | null} keyOf
 */
export function groupCells(cells, keyOf) {
  /** @type {Map<number, number[]>} */
  const groups = new Map();
  for (const cell of cells) {
    const key = keyOf(cell);
    if (key === null) continue;
    const group = groups.get(key);
    if (group) group.push(cell);
    else groups.set(key, [cell]);
  }
  return groups;
}
