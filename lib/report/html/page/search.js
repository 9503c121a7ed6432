// The search box, and the chip for a chosen row: how much they match, and the way to each match.
import { choose } from "./address.js";
import { amounts, sumOf } from "./amounts.js";
import { isComparison } from "./data.js";
import { amountText } from "./describe.js";
import { byId, html } from "./dom.js";
import { rowName } from "./rows.js";
import { SELECTION_CHOICES, selection } from "./selection.js";
import { state, watch } from "./state.js";
import { MATCH_CHOICES, matchDepth, matchesIn } from "./tree.js";
import { countText, shareText } from "./units.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** The zooms that lead to the matches, the widest first; and which is shown. @type {string[] | null} */
let stops = null;
let stopShown = -1;

/** @param {number[]} cells */
function partText(cells) {
  const sum = sumOf(cells);
  const share = isComparison ? "" : ` (${shareText(sum.width, sumOf(amounts.cells).width)})`;
  return amountText(sum) + share;
}

const matchingCells = () => selection.cells.filter((cell) => matchDepth(cell));

function showMatches() {
  const cells = state.search ? matchingCells() : [];
  const place = stops?.length ? `; ${stopShown + 1} of ${countText(stops.length)}` : "";
  const found = cells.length ? `Matched: ${partText(cells)}${place}` : "No stack matches";
  byId("matches").textContent = state.search && found;
}

/** @param {KeyboardEvent} event */
function onSearchKey({ key, shiftKey }) {
  if (key !== "Enter" || !state.search) return;
  stops ??= matchesIn(matchingCells());
  if (!stops.length) return;
  stopShown = (shiftKey ? Math.max(stopShown, 0) + stops.length - 1 : stopShown + 1) % stops.length;
  choose({ zoom: stops[stopShown] }, "next");
  showMatches();
}

function showChosenRow() {
  const { chosen, cells } = selection;
  byId("chosen").hidden = !chosen;
  if (!chosen) return;
  const { label, place } = rowName(chosen.kind, chosen.row);
  byId("chosen-row").replaceChildren(
    "Only the stacks of ",
    html("code", {}, `${label} ${place}`.trim()),
    `: ${partText(cells)}`,
  );
}

export function startSearch() {
  searchBox.addEventListener("input", () => choose({ search: searchBox.value }, "search"));
  searchBox.addEventListener("keydown", onSearchKey);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox) return;
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  });
  byId("all-stacks").addEventListener("click", () => {
    choose({ only: "" });
    byId("flame").focus();
  });
  watch(MATCH_CHOICES, () => {
    if (searchBox.value !== state.search) searchBox.value = state.search;
    [stops, stopShown] = [null, -1];
    showMatches();
  });
  watch(SELECTION_CHOICES, showChosenRow);
}
