// What lib/report/html/data.c wrote. lib/report/history.h says how a layer's steps add up.

/**
 * @typedef {{time: number, span: number, pid: number, text: string}} Moment
 * @typedef {string | {bytes?: number, count?: number, id?: number, sign: number}} Value
 * @typedef {{cells: Value[], label: string, place: string, source: string, isSite: boolean}} Row
 * @typedef {{title: string, notes: string[], columns: string[], rows: Row[]}} Table
 * @typedef {{label: string, text: string, alarming: boolean}} Line
 * @typedef {{view: string, notices: string[], lines: Line[], tables: Table[]}} Answer
 *
 * @typedef {object} Timeline Times are seconds since the capture began.
 * @property {number} start
 * @property {number} end
 * @property {boolean} boundedStart Whether the report itself left out what came before.
 * @property {boolean} boundedEnd
 * @property {number} sliceLength
 * @property {number} limit The cgroup's memory limit, or 0 if none is to be drawn.
 * @property {number} slices
 * @property {number} pointsInSlice
 * @property {[level: number, rss: number][]} points
 * @property {number} firstSearch The slice in which the first search for lost blocks ended.
 * @property {number[][]} bands For each slice, the bytes of each cause in its scan.
 *
 * @typedef {object} Layer
 * @property {string} name
 * @property {[bytes: number, time: number][]} levels One for each slice, or none.
 * @property {number[]} steps In fives: cell, slice of birth, slice, bytes, blocks.
 * @property {number[]} variances Of the bytes: one for each step, or none.
 *
 * @typedef {object} Data
 * @property {string} view
 * @property {string} memory
 * @property {string} memoryOption
 * @property {string} measure
 * @property {string} by
 * @property {boolean} byCount
 * @property {boolean} inverted
 * @property {string[]} filters Words for a shell, as are the next two.
 * @property {string[]} question
 * @property {string[]} inputs
 * @property {boolean} pruned
 * @property {boolean} knowsProcesses
 * @property {boolean} knowsThreads
 * @property {number} decimals
 * @property {string[]} capture
 * @property {string[]} notices
 * @property {boolean} residentIsEstimate
 * @property {string} residentNotices
 * @property {string[]} scanNotices For each slice.
 * @property {string[]} overruns
 * @property {Line[]} lines
 * @property {Moment[]} gaps
 * @property {Moment[]} marks
 * @property {Table[]} tables
 * @property {Answer[]} answers Of other views.
 * @property {[file: string, module: string, lines: Record<number, string>][]} sources
 * @property {Timeline | null} timeline
 * @property {[label: string, file: string, line: number, module: string, python: boolean][]} frames
 * @property {string[]} processes
 * @property {[label: string, process: number][]} threads
 * @property {number[]} stacks In twos: parent, frame. Stack 0 is empty, and parents come first.
 * @property {number[]} cells In fours: thread, stack, the frame to blame, and 1 if no hook saw it.
 * @property {number} oneBlock What a step's blocks are for one whole block.
 * @property {Layer[]} layers
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const frames = data.frames.map(([label, file, line, module, python]) => {
  return { label, file, line, module, python };
});

/** @typedef {typeof frames[0]} Frame */

/** One member of each record in a flat list. @type {(list: number[], size: number, member: number) => Int32Array} */
const memberOf = (list, size, member) =>
  new Int32Array(list.length / size).map((_, i) => list[i * size + member]);

export const stackParent = memberOf(data.stacks, 2, 0);
export const stackFrame = memberOf(data.stacks, 2, 1);
export const cellThread = memberOf(data.cells, 4, 0);
export const cellStack = memberOf(data.cells, 4, 1);
export const cellHeadline = memberOf(data.cells, 4, 2);
export const cellUnseen = memberOf(data.cells, 4, 3);

/** As in lib/report/views/lifetimes.h. All but the last are layers. */
export const LIFETIMES = [
  { key: "under_1ms", name: "Under 1 ms", meaning: "freed within 1 ms" },
  { key: "under_100ms", name: "1 to 100 ms", meaning: "freed after 1 to 100 ms" },
  { key: "under_10s", name: "0.1 to 10 s", meaning: "freed after 0.1 to 10 s" },
  { key: "longer", name: "10 s or more", meaning: "freed after 10 s or more" },
  { key: "unfreed", name: "Not freed", meaning: "not freed by the end" },
  { key: "untimed", name: "Not timed", meaning: "culled or compacted, so not timed" },
];

/** @param {string} name */
export const layerNamed = (name) => data.layers.find((layer) => layer.name === name);

export const isComparison = layerNamed("before") !== undefined;

/**
 * For each item, the index of the first that has the same key.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 */
export function firstAlike(items, keyOf) {
  /** @type {Map<string, number>} */
  const firsts = new Map();
  return Int32Array.from(items, (item, index) => {
    const key = keyOf(item);
    if (!firsts.has(key)) firsts.set(key, index);
    return firsts.get(key) ?? index;
  });
}
