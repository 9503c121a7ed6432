// Draws the call tree from the top down, and lets the pointer and the keys move through it.
import { choose } from "./address.js";
import { amounts, livesOf, sumOf } from "./amounts.js";
import { colourOf } from "./colours.js";
import { LIFETIMES, isComparison } from "./data.js";
import { amountText } from "./describe.js";
import { byId, cssPercent, fill, html, onNewWidth, setChildren } from "./dom.js";
import { joinsAllLines } from "./rows.js";
import { showSource } from "./source.js";
import { state, watch } from "./state.js";
import { hideTip, showTip } from "./tip.js";
import {
  MATCH_CHOICES,
  TREE_CHOICES,
  childrenOf,
  hasMarks,
  isMarked,
  leadsToMark,
  lineOfBranch,
  newRoot,
  pathTo,
  zoomOf,
  zoomedIn,
} from "./tree.js";
import { bytesText, countText, placeText, shareText } from "./units.js";

/** @typedef {import("./tree.js").Branch} Branch */

const flame = byId("flame");
const ROW_HEIGHT = 19;
const NARROWEST_BOX = 2;
const NARROWEST_LABEL = 28;
const FIRST_DEPTH = 128;
const MARK_PIXELS = 5;
const MOST_WIDENED = 2000;

/** @type {Branch} */
let treeRoot;
/** @type {Branch} */
let zoomed;
/** @type {Branch} */
let current;
let depthShown = FIRST_DEPTH;
let wholeWidth = 0;
/** @type {Map<Branch, HTMLElement>} */
const boxes = new Map();
/** @type {WeakMap<EventTarget, Branch>} */
const branches = new WeakMap();

/** @param {import("./data.js").Frame} frame */
const showsLine = (frame) => frame.python && !joinsAllLines();

/** @type {(branch: Branch, left: number, width: number, pixels: number) => void} */
function addBox(branch, left, width, pixels) {
  const { frame, label, depth, parent } = branch;
  const box = html("div", { role: "treeitem", "aria-level": depth + 1 });
  if (width * pixels >= NARROWEST_LABEL) {
    const hasNamesake = parent?.children?.some((each) => each !== branch && each.label === label);
    box.append(label);
    if (frame && (frame.python || hasNamesake)) {
      box.append(html("small", {}, placeText(frame, showsLine(frame))));
    }
  }
  const { hue, strength } = colourOf(branch);
  box.style.cssText =
    `left:${cssPercent(left)};width:${cssPercent(width)};top:${depth * ROW_HEIGHT}px;` +
    `--hue:${hue};--strength:${strength}`;
  box.classList.toggle("outer", depth < zoomed.depth);
  box.classList.toggle("match", hasMarks() && isMarked(branch));
  boxes.set(branch, box);
  branches.set(box, branch);
}

/** @param {Branch} branch */
const branchAmount = ({ sum }) =>
  amountText(sum) + (isComparison ? "" : `, ${shareText(sum.width, wholeWidth)}`);

/** @param {Branch} branch */
function showDetail(branch) {
  const { label, frame, parent } = branch;
  const place = frame ? placeText(frame, showsLine(frame)) : "";
  const parts = [
    html("b", {}, branchAmount(branch)),
    html("code", {}, label),
    html("small", {}, place),
  ];
  const hint = html(
    "span",
    { class: "note" },
    "Point at a frame for its numbers, or click it to zoom.",
  );
  byId("detail").replaceChildren(...(parent ? parts : [hint]));
}

/** With nothing cut short. @param {Branch} branch */
function tipOf(branch) {
  const { label, frame, cells } = branch;
  const file = frame?.file && frame.file + (showsLine(frame) ? `:${frame.line}` : "");
  const text = state.unit === "bytes" ? bytesText : countText;
  const lives = livesOf(cells).flatMap((size, i) => {
    const { key, name } = LIFETIMES[i];
    return size
      ? html("p", { class: `reading swatch ${key}` }, name, html("b", {}, text(size)))
      : [];
  });
  const place = html("p", { class: "note" }, file || frame?.module || "");
  return [html("code", {}, label), place, html("b", {}, branchAmount(branch)), ...lives];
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
  showSource(lineOfBranch(current));
}

/** Frames that are too narrow are left out, but for those on the way to a match. */
function drawFlame() {
  const pixels = flame.clientWidth;
  boxes.clear();
  for (const branch of pathTo(zoomed)) addBox(branch, 0, 1, pixels);
  let row = [{ branch: zoomed, left: 0 }];
  let deeper = false;
  let widened = hasMarks() ? 0 : MOST_WIDENED;
  for (let depth = 1; row.length; depth++) {
    const above = row;
    row = [];
    for (let { branch, left } of above) {
      let taken = Infinity;
      for (const child of childrenOf(branch)) {
        const width = child.sum.width / zoomed.sum.width;
        const isNarrow = width * pixels < NARROWEST_BOX;
        const start = Math.min(left, 1 - MARK_PIXELS / pixels);
        const isRoomy = Math.abs(start - taken) * pixels >= MARK_PIXELS;
        const isShown = !isNarrow || (widened < MOST_WIDENED && isRoomy && leadsToMark(child));
        if (isShown && depth > depthShown) deeper = true;
        else if (isShown) {
          addBox(child, isNarrow ? start : left, isNarrow ? MARK_PIXELS / pixels : width, pixels);
          row.push({ branch: child, left });
          if (isNarrow) [taken, widened] = [start, widened + 1];
        }
        left += width;
      }
    }
  }
  for (const [branch, box] of hasMarks() ? boxes : []) {
    const hides = childrenOf(branch).some((child) => !boxes.has(child) && leadsToMark(child));
    box.classList.toggle("above-match", hides && branch.depth >= zoomed.depth);
  }
  const deepest = [...boxes.keys()].pop()?.depth ?? 0;
  const floor = html("span");
  floor.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  setChildren(flame, [floor, ...boxes.values()]);
  flame.classList.toggle("searching", hasMarks());
  byId("deeper").hidden = !deeper;
  byId("unzoom").hidden = !state.zoom;
  setCurrent(current);
}

/** A few callers stay in sight, of the zoomed frame or else of a first match that is out of sight. */
function scrollFlame() {
  const match = [...boxes].find(
    ([{ depth }, box]) => depth >= zoomed.depth && box.matches(".match, .above-match"),
  )?.[0];
  const isFar = match && (match.depth - zoomed.depth + 5) * ROW_HEIGHT > flame.clientHeight;
  flame.scrollTop = ((isFar ? match : zoomed).depth - 4) * ROW_HEIGHT;
}

/** @param {Branch} branch */
const zoomTo = (branch) => choose({ zoom: zoomOf(branch) });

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
    hideTip();
  });
  flame.addEventListener("pointermove", (event) => {
    const branch = branchUnder(event);
    if (branch) showTip(event, tipOf(branch));
    else hideTip();
  });
  flame.addEventListener("pointerleave", hideTip);
  byId("unzoom").addEventListener("click", () => {
    zoomTo(treeRoot);
    flame.focus();
  });
  byId("deeper").addEventListener("click", () => {
    depthShown *= 10;
    drawFlame();
    if (byId("deeper").hidden) flame.focus();
  });
  onNewWidth(flame, drawFlame);
}

export function startFlame() {
  watch(TREE_CHOICES, () => {
    treeRoot = newRoot();
    wholeWidth = sumOf(amounts.cells).width;
  });
  watch([...TREE_CHOICES, "zoom"], () => (zoomed = current = zoomedIn(treeRoot)));
  watch([...MATCH_CHOICES, "zoom"], drawFlame);
  watch(["zoom", "split", "inverted", "search", "only"], scrollFlame);
  listenToFlame();
}
