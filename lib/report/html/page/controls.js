// The buttons that change the state, and the theme.
import { data, isComparison } from "./data.js";
import { byId, fill, html } from "./dom.js";
import { choose, state } from "./state.js";
import { capitalised } from "./units.js";

/**
 * @param {"measure" | "unit" | "split" | "rows"} choice
 * @param {string[]} values
 */
function addRadios(choice, values) {
  for (const value of values) {
    const checked = state[choice] === value ? { checked: "" } : undefined;
    const radio = html("input", { type: "radio", name: choice, value, ...checked });
    radio.addEventListener("change", () => choose({ [choice]: value }));
    const text = choice === "split" && value !== "all" ? `By ${value}` : capitalised(value);
    byId(choice).append(html("label", { class: "toggle" }, radio, text));
  }
  byId(choice).hidden = values.length < 2;
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  /** @param {boolean} dark */
  const show = (dark) => {
    root.classList.toggle("dark", dark);
    fill(byId("theme"), { "aria-pressed": dark });
  };
  system.addEventListener("change", () => show(system.matches));
  byId("theme").addEventListener("click", () => show(!root.classList.contains("dark")));
  show(system.matches);
}

export function startControls() {
  const measures = data.layers
    .map((layer) => layer.name)
    .filter((name) => name !== "doubtful" && name !== "scans");
  const owners = [
    ...(data.knowsProcesses ? ["process"] : []),
    ...(data.knowsThreads ? ["thread"] : []),
  ];
  addRadios("measure", isComparison ? ["change", "before", "after"] : measures);
  addRadios("unit", ["bytes", "blocks"]);
  addRadios("split", ["all", ...owners]);
  addRadios("rows", ["line", "function", "module", ...owners]);
  const invert = /** @type {HTMLInputElement} */ (byId("invert"));
  invert.checked = state.inverted;
  invert.addEventListener("change", () => choose({ inverted: invert.checked }));
  startTheme();
}
