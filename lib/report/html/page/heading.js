// The top of the page, which never changes: the command, the totals and the notices.
import { data } from "./data.js";
import { byId, html } from "./dom.js";
import { answerLink, answerOf, lineItem } from "./tables.js";
import { capitalised } from "./units.js";

const PRUNED_NOTICE =
  "To keep this page small, the lightest stacks are pooled as [smaller stacks]. They count in " +
  "every total, but a search does not see their inner frames.";

/** The other views' findings that a reader should not have to look for. */
function findings() {
  return [
    ["growth", "Growth"],
    ["fragmentation", "Remedy"],
  ].flatMap(([view, label]) => {
    const line = answerOf(view)?.lines.find((each) => each.label === label);
    if (!line || /^(None|nothing|cannot tell)/.test(line.text)) return [];
    const item = lineItem(line);
    item.lastElementChild?.append(" ", answerLink(view, "details"));
    return item;
  });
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
  byId("holds-source").hidden = !data.sources.length;
  const filters = { label: "Filters", text: data.filters.join(" "), alarming: false };
  const lines = [...(filters.text ? [filters] : []), ...data.lines];
  byId("lines").append(
    ...lines.filter(({ label }) => label !== "Command").map(lineItem),
    ...findings(),
  );
  byId("notices").append(
    ...data.overruns.map((text) => html("li", { class: "alarming" }, text)),
    ...data.notices.map((text) => html("li", {}, text)),
  );
  if (data.pruned) byId("notices").append(html("li", {}, PRUNED_NOTICE));
}
