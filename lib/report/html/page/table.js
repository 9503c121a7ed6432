// The sortable table of sites.
import { AMOUNT_CHOICES, amounts, sumOf } from "./amounts.js";
import { isComparison } from "./data.js";
import { byId, cssPercent, fill, html, setChildren } from "./dom.js";
import { findSites } from "./sites.js";
import { choose, state, watch } from "./state.js";
import { bytesText, changeText, countText, nounText, shareText } from "./units.js";

/**
 * @typedef {import("./sites.js").Site} Site
 * @typedef {object} Column
 * @property {string} title
 * @property {string} help
 * @property {(site: Site) => number} value
 * @property {(value: number) => string} text
 */

const FIRST_ROWS = 15;
const NAME = "Name";

/** @type {Column[]} */
const AMOUNT_COLUMNS = [
  { title: "Bytes", help: "Blamed on this row", value: (site) => site.own.bytes, text: bytesText },
  {
    title: "Blocks",
    help: "Blamed on this row",
    value: (site) => site.own.blocks,
    text: countText,
  },
  {
    title: "With callees",
    help: "In all stacks that pass through this row",
    value: (site) => site.under,
    text: (value) => (state.unit === "bytes" ? bytesText(value) : countText(value)),
  },
];

/** @type {Column[]} */
const CHANGE_COLUMNS = [
  {
    title: "Bytes",
    help: "The change in bytes",
    value: ({ own }) => own.bytes - own.bytesBefore,
    text: (value) => changeText(value, bytesText),
  },
  {
    title: "Blocks",
    help: "The change in blocks",
    value: ({ own }) => own.blocks - own.blocksBefore,
    text: (value) => changeText(value, countText),
  },
  { title: "Before", help: "Bytes", value: (site) => site.own.bytesBefore, text: bytesText },
  { title: "After", help: "Bytes", value: (site) => site.own.bytes, text: bytesText },
];

const siteColumns = isComparison ? CHANGE_COLUMNS : AMOUNT_COLUMNS;
const unitColumn = () => siteColumns[state.unit === "bytes" ? 0 : 1];
const order = { title: "", descending: true };
let rowsShown = FIRST_ROWS;

/** Changes sort by their size, up or down. @param {Site[]} sites */
function sortSites(sites) {
  const value = siteColumns.find((column) => column.title === order.title)?.value;
  /** @type {(a: Site, b: Site) => number} */
  const compare = value
    ? (a, b) => Math.abs(value(a)) - Math.abs(value(b)) || a.under - b.under
    : (a, b) => a.label.localeCompare(b.label);
  return sites.sort(order.descending ? (a, b) => compare(b, a) : compare);
}

/** @type {(site: Site, whole: number) => HTMLElement} */
function siteRow(site, whole) {
  const numbers = siteColumns.map(({ value, text }) =>
    html("td", { title: countText(value(site)) }, text(value(site))),
  );
  const part = unitColumn().value(site);
  const kind = !isComparison ? "" : part < 0 ? "shrank" : "grew";
  const share = html("td", { class: `share ${kind}` }, shareText(Math.abs(part), whole));
  share.style.setProperty("--share", cssPercent(whole && Math.min(1, Math.abs(part) / whole)));
  const link = html("button", { type: "button", title: "Find it in the graph" }, site.label);
  link.addEventListener("click", () => {
    choose({ search: state.search === site.label ? "" : site.label });
    byId("flame").focus();
  });
  const name = html("td", { class: "name" }, link, html("small", {}, site.place));
  const { doubtful } = site.own;
  if (doubtful) name.append(html("em", {}, `up to ${bytesText(doubtful)} may be false`));
  return html("tr", {}, ...numbers, share, name);
}

/** In a comparison, shares are of the larger side. */
function wholeOfShares() {
  const { bytes, blocks, bytesBefore, blocksBefore } = sumOf(amounts.cells);
  return state.unit === "bytes" ? Math.max(bytes, bytesBefore) : Math.max(blocks, blocksBefore);
}

function drawTable() {
  const table = /** @type {HTMLTableElement} */ (byId("sites"));
  const sites = sortSites(
    findSites().filter(
      ({ own }) => !isComparison || own.blocks || own.blocksBefore || own.bytes || own.bytesBefore,
    ),
  );
  const whole = wholeOfShares();
  const rows = sites.slice(0, rowsShown).map((site) => siteRow(site, whole));
  setChildren(table.tBodies[0], rows);
  for (const head of table.querySelectorAll("th")) {
    const direction = order.descending ? "descending" : "ascending";
    fill(head, { "aria-sort": head.textContent === order.title ? direction : "none" });
  }
  byId("row-count").textContent =
    `${countText(rows.length)} of ${nounText(sites.length, state.search ? "matching row" : "row")}`;
  byId("more").hidden = rows.length === sites.length;
}

/** @param {{title: string, help: string}} column */
function sortingHead({ title, help }) {
  const button = html("button", { type: "button", title: help }, title);
  button.addEventListener("click", () => {
    order.descending = order.title === title ? !order.descending : title !== NAME;
    order.title = title;
    drawTable();
  });
  return html("th", title === NAME ? { class: "name" } : {}, button);
}

export function startTable() {
  const share = html(
    "th",
    { title: isComparison ? "Of the larger total" : "Of the total" },
    "Share",
  );
  const heads = [...siteColumns.map(sortingHead), share, sortingHead({ title: NAME, help: "" })];
  byId("sites").firstElementChild?.append(html("tr", {}, ...heads));
  byId("more").addEventListener("click", () => {
    rowsShown *= 4;
    drawTable();
  });
  watch(["unit"], () => Object.assign(order, { title: unitColumn().title, descending: true }));
  watch([...AMOUNT_CHOICES, "rows", "search"], drawTable);
}
