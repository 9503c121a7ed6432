// The stacks that the graph shows: all, or those of one row of the table.
import { AMOUNT_CHOICES, amounts } from "./amounts.js";
import { cellStack, data, frames } from "./data.js";
import { innermostMarked, isOwnerKind, ownerOf, rowsOfFrames } from "./rows.js";
import { OPTIONS, state, watch } from "./state.js";

/** @type {import("./state.js").Choice[]} */
export const SELECTION_CHOICES = [...AMOUNT_CHOICES, "only"];

function chosenRow() {
  const [kind, id] = state.only.split(".");
  const row = Number(id);
  const list = { process: data.processes, thread: data.threads }[kind] ?? frames;
  return OPTIONS.rows.includes(kind) && list[row] !== undefined ? { kind, row } : null;
}

function findSelection() {
  const chosen = chosenRow();
  if (!chosen) return { chosen, cells: amounts.cells, marked: [] };
  const { kind, row } = chosen;
  if (isOwnerKind(kind)) {
    const cells = amounts.cells.filter((cell) => ownerOf(kind, cell) === row);
    return { chosen, cells, marked: [] };
  }
  const rowOf = rowsOfFrames(kind);
  const marked = frames.map((_, frame) => rowOf[frame] === rowOf[row]);
  const found = innermostMarked(marked);
  return { chosen, cells: amounts.cells.filter((cell) => found[cellStack[cell]]), marked };
}

/** `marked` has the frames of the row. @type {ReturnType<typeof findSelection>} */
export let selection;
watch(SELECTION_CHOICES, () => (selection = findSelection()));

/** @param {string} text */
export const textMatches = (text) => text.toLowerCase().includes(state.search.toLowerCase());

/** A search for line 7 must not find line 70. @param {import("./data.js").Frame} frame */
export function frameMatches({ label, file, line, module }) {
  const wanted = state.search.toLowerCase();
  if (/[^:]:\d+$/.test(wanted) && `${label} ${file}:${line}`.toLowerCase().endsWith(wanted)) {
    return true;
  }
  return textMatches(`${label}\n${file}${line ? ":" : ""}\n${module}`);
}
