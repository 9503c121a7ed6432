// Numbers and places in words, as mpreport's text has them.
import { data, frames } from "./data.js";

const grouped = new Intl.NumberFormat("en-US");

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** @param {number} count */
export const countText = (count) => grouped.format(Math.round(count) || 0);

/** @param {number} bytes */
export function bytesText(bytes) {
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  let value = bytes / 1024;
  let unit = 0;
  for (; value >= 1023.95; unit++) value /= 1024;
  return `${value.toFixed(1)} ${"KMGTPE"[unit]}iB`;
}

/** @type {(change: number, text: (size: number) => string) => string} */
export const changeText = (change, text) =>
  (change > 0 ? "+" : change < 0 ? "−" : "") + text(Math.abs(change));

/** @type {(count: number, noun: string) => string} */
export const nounText = (count, noun) =>
  `${countText(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;

/** @param {number} blocks */
export const blocksText = (blocks) =>
  nounText(blocks, data.memory === "anonymous" || data.memory === "file" ? "mapping" : "block");

/** @type {(part: number, whole: number) => string} */
export const shareText = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @param {number} seconds */
export const timeText = (seconds) => `${seconds.toFixed(data.decimals)} s`;

/** With no more digits than it needs. @param {number} seconds */
export const secondsText = (seconds) => seconds.toFixed(9).replace(/\.?0+$/, "");

/** @param {number} seconds */
export const durationText = (seconds) =>
  seconds < 1 ? `${secondsText(seconds * 1000)} ms` : `${secondsText(seconds)} s`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} path */
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** The base names that several files have. */
const sharedNames = new Set();
const seenNames = new Set();
for (const file of new Set(frames.map((frame) => frame.file))) {
  (seenNames.has(baseName(file)) ? sharedNames : seenNames).add(baseName(file));
}

/** @param {string} file */
const shortFile = (file) =>
  file
    .split("/")
    .slice(sharedNames.has(baseName(file)) ? -2 : -1)
    .join("/");

/** @type {(frame: import("./data.js").Frame, withLine: boolean) => string} */
export function placeText(frame, withLine) {
  if (withLine && frame.line) return `${shortFile(frame.file)}:${frame.line}`;
  const place = frame.file ? shortFile(frame.file) : baseName(frame.module);
  return frame.label.startsWith(`${place}+0x`) ? "" : place;
}
