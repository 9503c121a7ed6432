// The answers that never change, as the text has them: lines of totals, and tables.
import { choose } from "./address.js";
import { data } from "./data.js";
import { byId, html, setChildren } from "./dom.js";
import { bytesText, changeText, countText, timeText } from "./units.js";

/** Each other view's title, and the labels of the lines that sum it up. */
export const ANSWERS = [
  { view: "resident", title: "What was in RAM", gist: ["In RAM"] },
  { view: "growth", title: "What keeps growing", gist: ["Growth"] },
  { view: "fragmentation", title: "Fragmentation", gist: ["Returnable", "Pinned"] },
];

/** @param {string} view */
export const answerOf = (view) => data.answers.find((answer) => answer.view === view);

/** @type {(view: string, text: string) => HTMLElement} */
export function answerLink(view, text) {
  const link = html("button", { type: "button", class: "link" }, text);
  link.addEventListener("click", () => {
    const section = /** @type {HTMLDetailsElement} */ (byId(`answer-${view}`));
    section.open = true;
    section.querySelector("summary")?.focus();
    section.scrollIntoView();
  });
  return link;
}

/** Where a text points to a view that the page holds, it leads there instead. @param {string} text */
function withLinks(text) {
  return text.split(/(mpreport \w+(?: --at=[\d.]+)?)/).map((part) => {
    const held = ANSWERS.find(
      ({ view }) => part.split(" ")[1] === view && part.startsWith("mpreport ") && answerOf(view),
    );
    return held ? answerLink(held.view, `“${held.title}”`) : part;
  });
}

/** @param {import("./data.js").Line} line */
export const lineItem = ({ label, text, alarming }) =>
  html(
    "div",
    alarming ? { class: "alarming" } : {},
    html("dt", {}, label),
    html("dd", {}, ...withLinks(text)),
  );

/** @param {import("./data.js").Value} value */
function valueText(value) {
  if (typeof value === "string") return value;
  if (value.id !== undefined) return String(value.id);
  const [size, text] =
    value.bytes === undefined ? [value.count ?? 0, countText] : [value.bytes, bytesText];
  return value.sign ? changeText(size * value.sign, text) : text(size);
}

/** @param {import("./data.js").Row} row */
function nameCell({ label, place, source, isSite }) {
  const name = html(isSite ? "button" : "span", {}, label);
  if (isSite) {
    name.title = "Find it in the graph";
    name.addEventListener("click", () => {
      choose({ search: /:\d+$/.test(place) ? place : label, only: "", zoom: "" });
      byId("search").focus();
    });
  }
  const text = source ? [html("code", {}, source)] : [];
  return html("td", { class: "name" }, name, html("small", {}, place), ...text);
}

/** Rows of 0 B and empty columns are left out. @param {import("./data.js").Table} table */
function tableParts({ notes, columns, rows: all }) {
  const rows = all.filter(({ cells }) => cells.some((value) => valueText(value) !== "0 B"));
  const shown = [...columns.keys()].filter((i) => rows.some(({ cells }) => cells[i]));
  /** @param {number} i */
  const style = (i) => ({ class: i === shown[0] ? "" : "minor" });
  const heads = shown.map((i) => html("th", style(i), columns[i]));
  heads.push(html("th", { class: "name" }, columns[columns.length - 1]));
  const body = html("tbody");
  setChildren(
    body,
    rows.map((row) =>
      html(
        "tr",
        {},
        ...shown.map((i) => html("td", style(i), valueText(row.cells[i]))),
        nameCell(row),
      ),
    ),
  );
  const table = html("table", {}, html("thead", {}, html("tr", {}, ...heads)), body);
  const remarks = notes
    .filter(Boolean)
    .map((note) => html("p", { class: "note" }, ...withLinks(note)));
  return [html("div", { class: "scroll" }, table), ...remarks];
}

/** @param {import("./data.js").Table} table */
const foldedTable = (table) =>
  html("details", {}, html("summary", {}, table.title), ...tableParts(table));

/** @type {(kind: typeof ANSWERS[0], answer: import("./data.js").Answer) => HTMLElement} */
function answerSection({ view, title, gist }, answer) {
  const isOwn = answer === data;
  const lines = isOwn ? [] : answer.lines;
  const sum = lines.filter(({ label }) => gist.includes(label)).map(({ text }) => text);
  const notices = answer.notices.filter((notice) => !data.notices.includes(notice));
  return html(
    "details",
    { id: `answer-${view}`, ...(isOwn ? { open: "" } : {}) },
    html("summary", {}, title, html("small", {}, sum.join("; "))),
    html("dl", { class: "lines" }, ...lines.map(lineItem)),
    ...notices.map((notice) => html("p", { class: "note" }, notice)),
    ...answer.tables.flatMap((table) => [html("h2", {}, table.title), ...tableParts(table)]),
  );
}

/** @type {(title: string, what: string, moments: import("./data.js").Moment[]) => import("./data.js").Table} */
function momentTable(title, what, moments) {
  const rows = moments.map(({ time, span, pid, text }) => {
    const when = timeText(time) + (span ? ` to ${timeText(time + span)}` : "");
    return { cells: [when, String(pid)], label: text, place: "", source: "", isSite: false };
  });
  const notes = rows.length < 1000 ? [] : ["Only the first 1,000 are listed and drawn."];
  return { title, notes, columns: ["TIME", "PID", what], rows };
}

export function showTables() {
  for (const kind of ANSWERS) {
    const answer = kind.view === data.view && data.tables.length ? data : answerOf(kind.view);
    if (answer) byId("others").append(answerSection(kind, answer));
  }
  const own = ANSWERS.some(({ view }) => view === data.view) ? [] : data.tables;
  const moments = [
    momentTable("Gaps", "CAUSE", data.gaps),
    momentTable("Marks", "NAME", data.marks),
  ];
  byId("others").append(...[...own, ...moments].filter(({ rows }) => rows.length).map(foldedTable));
}
