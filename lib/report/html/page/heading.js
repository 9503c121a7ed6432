// The parts that never change: the command, the totals, the notices and the report's own tables.
import { data } from "./data.js";
import { byId, html, setChildren } from "./dom.js";
import { bytesText, capitalised, countText, timeText } from "./units.js";

const PRUNED_NOTICE =
  "To keep this page small, the lightest stacks are pooled as [smaller stacks]. They count in " +
  "every total, but a search does not see their inner frames.";

/** @param {import("./data.js").Value} value */
function valueText(value) {
  if (typeof value === "string") return value;
  if (value.bytes !== undefined) return bytesText(value.bytes);
  return value.count !== undefined ? countText(value.count) : String(value.id);
}

/** @param {import("./data.js").Table} table */
function foldedTable({ title, footer, columns, rows }) {
  const last = columns.length - 1;
  const heads = columns.map((name, i) => html("th", i === last ? { class: "name" } : {}, name));
  const body = html("tbody");
  setChildren(
    body,
    rows.map(({ cells, label, place }) => {
      const name = html("td", { class: "name" }, label, html("small", {}, place));
      return html("tr", {}, ...cells.map((value) => html("td", {}, valueText(value))), name);
    }),
  );
  const table = html("table", {}, html("thead", {}, html("tr", {}, ...heads)), body);
  const parts = [html("div", { class: "scroll" }, table), html("p", { class: "note" }, footer)];
  return html("details", {}, html("summary", {}, title), ...parts);
}

/** @type {(title: string, what: string, moments: import("./data.js").Moment[]) => import("./data.js").Table} */
function momentTable(title, what, moments) {
  const rows = moments.map(({ time, span, pid, text }) => {
    const when = timeText(time) + (span ? ` to ${timeText(time + span)}` : "");
    return { cells: [when, String(pid)], label: text, place: "" };
  });
  const footer = rows.length < 1000 ? "" : "Only the first 1,000 are listed and drawn.";
  return { title, footer, columns: ["TIME", "PID", what], rows };
}

export function showHeading() {
  const command = data.lines.find((line) => line.label === "Command");
  const memory = data.memory === "all" ? "total" : data.memory;
  const title = command?.text ?? `${capitalised(data.view)}: ${data.measure} ${memory} memory`;
  document.title = `${title} – memory report`;
  byId("title").textContent = byId("title").title = title;
  byId("capture").append(
    ...data.capture.map((word) => html("span", { class: `badge ${word}` }, `Capture ${word}`)),
  );
  for (const { label, text, alarming } of data.lines.filter((line) => line.label !== "Command")) {
    const parts = [html("dt", {}, label), html("dd", {}, text)];
    byId("lines").append(html("div", alarming ? { class: "alarming" } : {}, ...parts));
  }
  byId("notices").append(
    ...data.overruns.map((text) => html("li", { class: "alarming" }, text)),
    ...data.notices.map((text) => html("li", {}, text)),
  );
  if (data.pruned) byId("notices").append(html("li", {}, PRUNED_NOTICE));
  const moments = [
    momentTable("Gaps", "CAUSE", data.gaps),
    momentTable("Marks", "NAME", data.marks),
  ];
  const tables = [...data.tables, ...moments].filter((table) => table.rows.length);
  byId("others").append(...tables.map(foldedTable));
}
