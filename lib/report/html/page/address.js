// Keeps the view in the URL's fragment, so that a reload, Back and a link all bring it back.
import { data } from "./data.js";
import { FIRST_STATE, OPTIONS, preview, sliceCount, sliceTime, state } from "./state.js";
import { clamp, secondsText } from "./units.js";

const ALL_CHOICES = /** @type {import("./state.js").Choice[]} */ (Object.keys(FIRST_STATE));
let lastGesture = "";

function fragmentOfState() {
  const fields = new URLSearchParams();
  for (const choice of ALL_CHOICES) {
    const value = state[choice];
    if (value === FIRST_STATE[choice]) continue;
    fields.set(choice, typeof value === "number" ? secondsText(sliceTime(value)) : String(value));
  }
  return fields.toString();
}

/** @param {string} seconds */
function sliceNearest(seconds) {
  const { start = 0, sliceLength = 0 } = data.timeline ?? {};
  return Math.round((parseFloat(seconds) - start) / sliceLength);
}

/** A link may be old or mistyped, so whatever this page lacks is left as it opens. */
function stateOfFragment() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @type {Record<string, string[] | undefined>} */
  const allowed = OPTIONS;
  const entries = ALL_CHOICES.map((choice) => {
    const first = FIRST_STATE[choice];
    const text = fields.get(choice);
    if (text === null || allowed[choice]?.includes(text) === false) return [choice, first];
    if (typeof first === "string") return [choice, text];
    if (typeof first === "boolean") return [choice, text === "true"];
    return [choice, Number.isFinite(sliceNearest(text)) ? sliceNearest(text) : first];
  });
  const wanted = /** @type {typeof state} */ (Object.fromEntries(entries));
  wanted.from = clamp(wanted.from, 0, sliceCount - 1);
  wanted.to = clamp(wanted.to, wanted.from + 1, sliceCount);
  return wanted;
}

/**
 * Changes the view as one step of the history. Changes in a row that name one gesture, such as the
 * letters of a search, share a step.
 * @param {Partial<typeof state>} wanted
 */
export function choose(wanted, gesture = "") {
  preview(wanted);
  const fragment = fragmentOfState();
  if (fragment === location.hash.slice(1)) return;
  const method = gesture && gesture === lastGesture ? "replaceState" : "pushState";
  lastGesture = gesture;
  try {
    history[method](null, "", `#${fragment}`);
  } catch {
    // A sandboxed frame has no history, and browsers limit how fast it changes.
  }
}

Object.assign(state, stateOfFragment());
addEventListener("popstate", () => {
  lastGesture = "";
  preview(stateOfFragment());
});
