// Draws the call tree from the top down, and lets the pointer and the keys move through it.
import { AMOUNT_CHOICES } from "./amounts.js";
import { colourOf } from "./colours.js";
import { isComparison } from "./data.js";
import { amountText } from "./describe.js";
import { byId, cssPercent, fill, html, setChildren } from "./dom.js";
import { frameMatches, textMatches } from "./search.js";
import { state, watch } from "./state.js";
import { childrenOf, findAgain, newRoot, pathTo } from "./tree.js";
import { placeText, shareText } from "./units.js";

/** @typedef {import("./tree.js").Branch} Branch */

const flame = byId("flame");
const ROW_HEIGHT = 19;
const NARROWEST_BOX = 2;
const NARROWEST_LABEL = 28;
const FIRST_DEPTH = 128;

/** @type {Branch} */
let treeRoot;
/** @type {Branch} */
let zoomed;
/** @type {Branch} */
let current;
let depthShown = FIRST_DEPTH;
/** @type {Map<Branch, HTMLElement>} */
const boxes = new Map();
/** @type {WeakMap<EventTarget, Branch>} */
const branches = new WeakMap();

/** @type {(branch: Branch, left: number, width: number, pixels: number) => void} */
function addBox(branch, left, width, pixels) {
  const { frame, label, depth } = branch;
  const box = html("div", { role: "treeitem", "aria-level": depth + 1 });
  if (width * pixels >= NARROWEST_LABEL) {
    box.append(label, ...(frame?.python ? [html("small", {}, placeText(frame, true))] : []));
  }
  const { hue, strength } = colourOf(branch);
  box.style.cssText =
    `left:${cssPercent(left)};width:${cssPercent(width)};top:${depth * ROW_HEIGHT}px;` +
    `--hue:${hue};--strength:${strength}`;
  box.classList.toggle("outer", depth < zoomed.depth);
  box.classList.toggle(
    "match",
    !!state.search && (frame ? frameMatches(frame) : textMatches(label)),
  );
  boxes.set(branch, box);
  branches.set(box, branch);
}

/** @param {Branch} branch */
function showDetail({ label, frame, sum, parent }) {
  if (!parent) {
    byId("detail").replaceChildren(
      html("span", { class: "note" }, "Point at a frame for its numbers, or click it to zoom."),
    );
    return;
  }
  const share = isComparison ? "" : `, ${shareText(sum.width, treeRoot.sum.width)}`;
  byId("detail").replaceChildren(
    html("b", {}, amountText(sum) + share),
    html("code", {}, label),
    html("small", {}, frame ? placeText(frame, frame.python) : ""),
  );
}

/** @param {Branch} branch */
function setCurrent(branch) {
  boxes.get(current)?.removeAttribute("id");
  current = boxes.has(branch) ? branch : zoomed;
  const box = boxes.get(current);
  const label = `${current.label}, ${amountText(current.sum)}`;
  if (box) fill(box, { id: "current", "aria-label": label });
  flame.ariaActiveDescendantElement = box ?? null;
  showDetail(current);
}

function drawFlame() {
  const pixels = flame.clientWidth;
  boxes.clear();
  for (const branch of pathTo(zoomed)) addBox(branch, 0, 1, pixels);
  let row = [{ branch: zoomed, left: 0 }];
  let deeper = false;
  for (let depth = 1; row.length; depth++) {
    const above = row;
    row = [];
    for (let { branch, left } of above) {
      for (const child of childrenOf(branch)) {
        const width = child.sum.width / zoomed.sum.width;
        if (width * pixels < NARROWEST_BOX || (deeper = depth > depthShown)) break;
        addBox(child, left, width, pixels);
        row.push({ branch: child, left });
        left += width;
      }
    }
  }
  const deepest = [...boxes.keys()].pop()?.depth ?? 0;
  const floor = html("span");
  floor.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  setChildren(flame, [floor, ...boxes.values()]);
  flame.classList.toggle("searching", state.search !== "");
  byId("deeper").hidden = !deeper;
  byId("unzoom").hidden = zoomed === treeRoot;
  setCurrent(current);
}

/** @param {Branch} branch */
function zoomTo(branch) {
  zoomed = current = branch;
  drawFlame();
  // A few callers stay in sight.
  flame.scrollTop = (branch.depth - 4) * ROW_HEIGHT;
}

/** @type {(key: string) => Branch | null | undefined} */
function neighbour(key) {
  const shown = [...boxes.keys()];
  const row = shown.filter((branch) => branch.depth === current.depth);
  const moves = {
    ArrowUp: current.parent,
    ArrowDown: childrenOf(current).find((child) => boxes.has(child)) ?? null,
    ArrowLeft: row[row.indexOf(current) - 1] ?? null,
    ArrowRight: row[row.indexOf(current) + 1] ?? null,
    Home: treeRoot,
    End: shown[shown.length - 1],
  };
  return moves[/** @type {keyof typeof moves} */ (key)];
}

/** @param {KeyboardEvent} event */
function onFlameKey(event) {
  const next = neighbour(event.key);
  if (event.key === "Enter" || event.key === " ") zoomTo(current);
  else if (event.key === "Escape") zoomTo(treeRoot);
  else if (next === undefined) return;
  else setCurrent(next ?? current);
  event.preventDefault();
  boxes.get(current)?.scrollIntoView({ block: "nearest" });
}

/** @param {Event} event */
const branchUnder = ({ target }) =>
  branches.get(/** @type {Element} */ (target).closest("[role=treeitem]") ?? flame);

function listenToFlame() {
  flame.addEventListener("keydown", onFlameKey);
  flame.addEventListener("click", (event) => {
    const branch = branchUnder(event);
    if (branch) zoomTo(branch);
  });
  flame.addEventListener("pointermove", (event) => showDetail(branchUnder(event) ?? current));
  flame.addEventListener("pointerleave", () => showDetail(current));
  byId("unzoom").addEventListener("click", () => {
    zoomTo(treeRoot);
    flame.focus();
  });
  byId("deeper").addEventListener("click", () => {
    depthShown *= 10;
    drawFlame();
    if (byId("deeper").hidden) flame.focus();
  });
  addEventListener("resize", drawFlame);
}

export function startFlame() {
  let shape = "";
  watch([...AMOUNT_CHOICES, "split", "inverted"], () => {
    const newShape = `${state.split} ${state.inverted}`;
    treeRoot = newRoot();
    zoomed = current = newShape === shape ? findAgain(treeRoot, zoomed) : treeRoot;
    if (newShape !== shape) flame.scrollTop = 0;
    shape = newShape;
  });
  watch([...AMOUNT_CHOICES, "split", "inverted", "search"], drawFlame);
  listenToFlame();
}
