// The buttons that change the state, the theme, and Esc.
import { choose } from "./address.js";
import { amounts } from "./amounts.js";
import { LIFETIMES } from "./data.js";
import { byId, fill, html } from "./dom.js";
import { OPTIONS, sliceCount, state, watch } from "./state.js";
import { capitalised } from "./units.js";

/** @type {(choice: string, value: string) => string} */
function optionText(choice, value) {
  if (value !== "all" && choice === "split") return `By ${value}`;
  return LIFETIMES.find(({ key }) => key === value)?.name ?? capitalised(value);
}

/** @param {Exclude<keyof typeof OPTIONS, "theme">} choice */
function addRadios(choice) {
  const radios = OPTIONS[choice].map((value) => {
    // A browser that restored the form would put the controls out of step with the state.
    const radio = html("input", { type: "radio", name: choice, value, autocomplete: "off" });
    // A zoom has no meaning in a graph of another shape.
    const reset = choice === "split" ? { zoom: "" } : {};
    radio.addEventListener("change", () => choose({ [choice]: value, ...reset }));
    const style = choice === "life" && value !== "all" ? `toggle swatch ${value}` : "toggle";
    byId(choice).append(html("label", { class: style }, radio, optionText(choice, value)));
    return /** @type {HTMLInputElement} */ (radio);
  });
  byId(choice).hidden = radios.length < 2;
  watch([choice], () => radios.forEach((radio) => (radio.checked = radio.value === state[choice])));
}

function showLifetimes() {
  byId("life").hidden = state.measure !== "lifetimes";
  const untimed = /** @type {HTMLElement} */ (byId("life").querySelector(".untimed"));
  untimed.hidden = state.life !== "untimed" && !amounts.lives.at(-1)?.some(Boolean);
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (state.theme === "system" ? system.matches : state.theme === "dark");
  const show = () => {
    document.documentElement.classList.toggle("dark", isDark());
    fill(byId("theme"), { "aria-pressed": isDark() });
  };
  system.addEventListener("change", show);
  byId("theme").addEventListener("click", () => choose({ theme: isDark() ? "light" : "dark" }));
  watch(["theme"], show);
}

/** Clears the first of these that is set, or the one whose control has the focus. @param {KeyboardEvent} event */
function onEscape(event) {
  if (event.key !== "Escape") return;
  event.preventDefault();
  const { id } = /** @type {Element} */ (event.target);
  if (id === "search" && state.search) choose({ search: "" });
  else if (id === "from" || id === "to") choose({ from: 0, to: sliceCount });
  else if (state.zoom) choose({ zoom: "" });
  else if (state.only) choose({ only: "" });
  else if (state.search) choose({ search: "" });
  else choose({ from: 0, to: sliceCount });
}

export function startControls() {
  for (const choice of /** @type {const} */ ([
    "measure",
    "life",
    "unit",
    "split",
    "rows",
    "trend",
  ])) {
    addRadios(choice);
  }
  watch(["measure", "life", "from", "to"], showLifetimes);
  const invert = /** @type {HTMLInputElement} */ (byId("invert"));
  invert.addEventListener("change", () => choose({ inverted: invert.checked, zoom: "" }));
  watch(["inverted"], () => (invert.checked = state.inverted));
  document.addEventListener("keydown", onEscape);
  startTheme();
}
