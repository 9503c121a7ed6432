// The sortable table of sites.
import { choose } from "./address.js";
import { AMOUNT_CHOICES, amounts, isNoise, livesOf, marginMatters, sumOf } from "./amounts.js";
import { LIFETIMES, frames, isComparison } from "./data.js";
import { byId, cssPercent, fill, html, setChildren } from "./dom.js";
import { findSites } from "./sites.js";
import { lineOfSource } from "./source.js";
import { state, watch } from "./state.js";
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
const WITH_CALLEES = "With callees";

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
    title: WITH_CALLEES,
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
const sortingTitle = () =>
  [NAME, ...siteColumns.map(({ title }) => title)].includes(state.sort)
    ? state.sort
    : unitColumn().title;
let rowsShown = FIRST_ROWS;

/** Changes sort by their size, up or down. @param {Site[]} sites */
function sortSites(sites) {
  const value = siteColumns.find((column) => column.title === sortingTitle())?.value;
  /** @type {(a: Site, b: Site) => number} */
  const compare = value
    ? (a, b) => Math.abs(value(b)) - Math.abs(value(a)) || b.under - a.under
    : (a, b) => a.label.localeCompare(b.label);
  return sites.sort(state.reversed ? (a, b) => compare(b, a) : compare);
}

/** A row with nothing of its own is listed only for what it calls. @param {Site} site */
function isListed(site) {
  const own = unitColumn().value(site);
  if (state.trend !== "all") return Math.sign(own) === (state.trend === "grew" ? 1 : -1);
  const wantsCallers = !isComparison && (state.search || state.sort === WITH_CALLEES);
  return own !== 0 || (!!wantsCallers && site.under > 0);
}

/** @type {(site: Site, whole: number) => HTMLElement} */
function shareCell(site, whole) {
  const part = unitColumn().value(site);
  const kind = !isComparison ? "" : isNoise(site.own) ? "noise" : part < 0 ? "shrank" : "grew";
  const share = html(
    "td",
    { class: `share minor ${kind}` },
    part ? shareText(Math.abs(part), whole) : "",
  );
  share.style.setProperty("--share", cssPercent(whole && Math.min(1, Math.abs(part) / whole)));
  return share;
}

/** @param {Site} site */
function lifetimeCell({ cells }) {
  const lives = livesOf(cells);
  const all = lives.reduce((sum, size) => sum + size, 0);
  const parts = lives.flatMap((size, i) => {
    const { key, name } = LIFETIMES[i];
    const part = html("i", { class: key, title: `${name}: ${shareText(size, all)}` });
    part.style.width = cssPercent(size / all);
    return size ? part : [];
  });
  return html("td", { class: "lives" }, html("div", {}, ...parts));
}

/** @param {Site} site */
function siteName({ row, label, place, own }) {
  const only = `${state.rows}.${row}`;
  const link = html("button", { type: "button", title: "Show its stacks in the graph" }, label);
  link.addEventListener("click", () => {
    choose({ only: state.only === only ? "" : only, search: "", zoom: "" });
    byId("flame").focus();
  });
  const name = html("td", { class: "name" }, link, html("small", {}, place));
  const { doubtful, unseen, bytes } = own;
  if (doubtful) name.append(html("em", {}, `up to ${bytesText(doubtful)} may be false`));
  const remarks = [
    unseen ? `no hook saw ${unseen === bytes ? "it" : bytesText(unseen)}` : "",
    isNoise(own) ? "within noise" : "",
  ];
  name.append(...remarks.filter(Boolean).map((text) => html("span", { class: "tag" }, text)));
  const source = state.rows === "line" && (bytes || own.blocks) && lineOfSource(frames[row]);
  if (source) name.append(html("code", { title: source }, source));
  return name;
}

/** @type {(site: Site, whole: number) => HTMLElement} */
function siteRow(site, whole) {
  const numbers = siteColumns.map((column) => {
    const value = column.value(site);
    const style = column === unitColumn() ? "" : "minor";
    return html("td", { title: countText(value), class: style }, value ? column.text(value) : "");
  });
  const { margin } = site.own;
  numbers.splice(1, 0, html("td", { class: "margin" }, margin ? `± ${bytesText(margin)}` : ""));
  const style = state.only === `${state.rows}.${site.row}` ? { class: "here" } : undefined;
  return html("tr", style, ...numbers, shareCell(site, whole), lifetimeCell(site), siteName(site));
}

/** In a comparison, shares are of the larger side. */
function wholeOfShares() {
  const { bytes, blocks, bytesBefore, blocksBefore } = sumOf(amounts.cells);
  return state.unit === "bytes" ? Math.max(bytes, bytesBefore) : Math.max(blocks, blocksBefore);
}

function drawTable() {
  const table = /** @type {HTMLTableElement} */ (byId("sites"));
  const sites = sortSites(findSites().filter(isListed));
  const whole = wholeOfShares();
  const shown = sites.slice(0, rowsShown);
  const rows = shown.map((site) => siteRow(site, whole));
  setChildren(table.tBodies[0], rows);
  const largest = shown.reduce(
    (most, site) => Math.max(most, Math.abs(siteColumns[0].value(site))),
    0,
  );
  table.classList.toggle(
    "with-margins",
    shown.some(({ own }) => marginMatters(own.margin, largest)),
  );
  table.classList.toggle("with-lives", amounts.lives.length > 0);
  for (const button of table.querySelectorAll("th button")) {
    const title = button.textContent;
    const direction = state.reversed === (title === NAME) ? "descending" : "ascending";
    const style = title === NAME ? "name" : title === unitColumn().title ? "" : "minor";
    const sort = title === sortingTitle() ? direction : "none";
    fill(/** @type {Element} */ (button.parentElement), { "aria-sort": sort, class: style });
  }
  byId("row-count").textContent =
    `${countText(rows.length)} of ${nounText(sites.length, state.search ? "matching row" : "row")}`;
  byId("more").hidden = rows.length === sites.length;
}

/** @param {{title: string, help: string}} column */
function sortingHead({ title, help }) {
  const button = html("button", { type: "button", title: help }, title);
  button.addEventListener("click", () =>
    choose({ sort: title, reversed: title === sortingTitle() && !state.reversed }),
  );
  return html("th", {}, button);
}

/** The focus goes to the first new row, since the button may be gone. */
function showMoreRows() {
  const first = rowsShown;
  rowsShown *= 4;
  drawTable();
  /** @type {HTMLElement} */ (byId("sites").querySelectorAll("tbody button")[first]).focus();
}

export function startTable() {
  const heads = siteColumns.map(sortingHead);
  heads.splice(
    1,
    0,
    html("th", { class: "margin", title: "The 95% interval of the bytes" }, "Margin"),
  );
  heads.push(
    html(
      "th",
      { class: "minor", title: isComparison ? "Of the larger total" : "Of the total" },
      "Share",
    ),
    html("th", { class: "lives" }, "Lifetimes"),
    sortingHead({ title: NAME, help: "" }),
  );
  byId("sites").firstElementChild?.append(html("tr", {}, ...heads));
  byId("more").addEventListener("click", showMoreRows);
  watch([...AMOUNT_CHOICES, "search", "sort", "reversed", "trend", "only"], drawTable);
}
