// Which frames the search matches, and how much lies under them.
import { AMOUNT_CHOICES, amounts, sumOf } from "./amounts.js";
import { cellStack, frames, isComparison, stackFrame, stackParent } from "./data.js";
import { amountText } from "./describe.js";
import { byId } from "./dom.js";
import { choose, state, watch } from "./state.js";
import { shareText } from "./units.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** @param {string} text */
export const textMatches = (text) => text.toLowerCase().includes(state.search.toLowerCase());

/** @param {import("./data.js").Frame} frame */
export const frameMatches = (frame) =>
  textMatches(
    `${frame.label}\n${frame.file}${frame.line ? `:${frame.line}` : ""}\n${frame.module}`,
  );

function matchedText() {
  const matching = frames.map(frameMatches);
  const under = new Uint8Array(stackParent.length);
  for (let stack = 1; stack < under.length; stack++) {
    under[stack] = under[stackParent[stack]] || Number(matching[stackFrame[stack]]);
  }
  const cells = amounts.cells.filter((cell) => under[cellStack[cell]]);
  if (!cells.length) return "No stack matches";
  const sum = sumOf(cells);
  const share = isComparison ? "" : ` (${shareText(sum.width, sumOf(amounts.cells).width)})`;
  return `Matched: ${amountText(sum)}${share}`;
}

export function startSearch() {
  searchBox.addEventListener("input", () => choose({ search: searchBox.value }));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox) return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });
  watch([...AMOUNT_CHOICES, "search"], () => {
    if (searchBox.value !== state.search) searchBox.value = state.search;
    byId("matches").textContent = state.search && matchedText();
  });
}
