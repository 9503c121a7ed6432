// The command that gives the numbers on show, to paste into a shell.
import { data } from "./data.js";
import { sliceCount, sliceTime, state } from "./state.js";
import { secondsText } from "./units.js";

/** @type {Record<string, string>} */
const VIEW_OF_MEASURE = { leaked: "leaks", allocated: "allocations" };

/** @param {{from: number, to: number}} range */
export function commandText({ from, to }) {
  const { timeline, memoryOption, filters, inputs } = data;
  if (!timeline) return ["mpreport", data.view, ...data.question, ...filters, ...inputs].join(" ");
  const view = VIEW_OF_MEASURE[state.measure] ?? state.measure;
  const words = ["mpreport", view];
  const usual = ["temporary", "lost", "lifetimes"].includes(view) ? "heap" : "all";
  if (memoryOption !== "all" && memoryOption !== usual) words.push(`--memory=${memoryOption}`);
  if (from || timeline.boundedStart) words.push(`--from=${secondsText(sliceTime(from))}s`);
  if (to < sliceCount || timeline.boundedEnd) words.push(`--to=${secondsText(sliceTime(to))}s`);
  return [...words, ...filters, ...inputs].join(" ");
}
