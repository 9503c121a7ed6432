// What lib/report/html/data.c wrote. lib/report/history.h says how a layer's steps add up.

/**
 * @typedef {{time: number, span: number, pid: number, text: string}} Moment
 * @typedef {string | {bytes?: number, count?: number, id?: number}} Value
 * @typedef {{cells: Value[], label: string, place: string}} Row
 * @typedef {{title: string, footer: string, columns: string[], rows: Row[]}} Table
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
 *
 * @typedef {object} Layer
 * @property {string} name
 * @property {[bytes: number, time: number][]} levels One for each slice, or none.
 * @property {number[]} steps In fives: cell, slice of birth, slice, bytes, blocks.
 *
 * @typedef {object} Data
 * @property {string} view
 * @property {string} memory
 * @property {boolean} hasUnseen whether the capture has memory that no hook saw, shown or not
 * @property {string} measure
 * @property {string} by
 * @property {boolean} byCount
 * @property {boolean} inverted
 * @property {boolean} filtered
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
 * @property {{label: string, text: string, alarming: boolean}[]} lines
 * @property {Moment[]} gaps
 * @property {Moment[]} marks
 * @property {Table[]} tables
 * @property {Timeline | null} timeline
 * @property {[label: string, file: string, line: number, module: string, python: boolean][]} frames
 * @property {string[]} processes
 * @property {[label: string, process: number][]} threads
 * @property {number[]} stacks In twos: parent, frame. Stack 0 is empty, and parents come first.
 * @property {number[]} cells In threes: thread, stack, the frame to blame.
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
export const cellThread = memberOf(data.cells, 3, 0);
export const cellStack = memberOf(data.cells, 3, 1);
export const cellHeadline = memberOf(data.cells, 3, 2);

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

/** The graph joins the lines of a native function, and keeps Python's apart. */
export const graphFrame = firstAlike(frames, (frame) =>
  frame.python ? `${frame.label}\n${frame.file}\n${frame.line}` : frame.label,
);
