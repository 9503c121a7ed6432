// A frame's colour: a hue for each module or Python file, or in a comparison its change, or its lifetime.
import { isNoise, livesOf } from "./amounts.js";
import { LIFETIMES, cellHeadline, frames, isComparison } from "./data.js";
import { state } from "./state.js";

const HUES = [60, 240, 155, 305, 15, 110, 200, 275];
const GREW_HUE = 40;
const SHRANK_HUE = 250;
/** As swatches.css has them. */
const LIFETIME_HUES = [25, 75, 150, 235, 300, 0];

/** @param {import("./data.js").Frame} frame */
const originOf = (frame) => frame.module || frame.file;

/** The origins that are blamed most get the first hues, so the program's own code is amber. */
function assignHues() {
  const blame = new Map(frames.map((frame) => [originOf(frame), 0]));
  for (const headline of cellHeadline) {
    const origin = originOf(frames[headline]);
    blame.set(origin, (blame.get(origin) ?? 0) + 1);
  }
  blame.delete("");
  const ranked = [...blame].sort((a, b) => b[1] - a[1]);
  return new Map(ranked.map(([origin], rank) => [origin, HUES[rank % HUES.length]]));
}

const hues = assignHues();

/** From 0 to 1, and the same for the same text. @param {string} text */
function scatter(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1);
  return (hash >>> 24) / 255;
}

/** A hue in degrees, and a strength from 0 (grey) to 1. @param {import("./tree.js").Branch} branch */
export function colourOf({ frame, sum, cells }) {
  if (state.measure === "lifetimes") {
    const lives = livesOf(cells);
    const chosen = LIFETIMES.findIndex(({ key }) => key === state.life);
    const most = chosen < 0 ? lives.indexOf(Math.max(...lives)) : chosen;
    const hue = LIFETIME_HUES[most];
    return { hue, strength: hue && sum.width && lives[most] / sum.width };
  }
  if (isNoise(sum)) return { hue: 0, strength: 0 };
  if (isComparison) {
    const [before, after] =
      state.unit === "bytes" ? [sum.bytesBefore, sum.bytes] : [sum.blocksBefore, sum.blocks];
    const part = Math.abs(after - before) / Math.max(before, after, 1);
    return { hue: after > before ? GREW_HUE : SHRANK_HUE, strength: part && 0.25 + 0.75 * part };
  }
  const hue = frame && hues.get(originOf(frame));
  if (!hue) return { hue: 0, strength: 0 };
  const shade = scatter(frame.label);
  return { hue: hue + 24 * (0.5 - shade), strength: 0.55 + 0.35 * shade };
}
