// Says exactly what the graph and the table show.
import { AMOUNT_CHOICES, amounts, sumOf } from "./amounts.js";
import { data, isComparison } from "./data.js";
import { byId, fill } from "./dom.js";
import { isInRange, isWholeRun, sliceCount, sliceTime, state, watch } from "./state.js";
import { blocksText, bytesText, changeText, countText, secondsText, timeText } from "./units.js";

/** @param {import("./amounts.js").Sum} sum */
export function amountText({ bytes, blocks, bytesBefore, blocksBefore }) {
  const shared = state.measure === "resident" && data.residentIsEstimate;
  const about = shared || data.capture.includes("sampled") ? "about " : "";
  if (!isComparison) return `${about}${bytesText(bytes)} in ${blocksText(blocks)}`;
  const [before, after, text] =
    state.unit === "bytes" ? [bytesBefore, bytes, bytesText] : [blocksBefore, blocks, countText];
  return `${about}${changeText(after - before, text)} (${text(before)} → ${text(after)})`;
}

function meaningText() {
  const whole = isWholeRun();
  const within = whole ? "" : " in the range";
  const colours = "Orange grew and blue shrank. Widths show";
  const time = timeText(amounts.now.time ?? 0);
  const held = amounts.now.name === "scans" ? " that the page holds of the range" : "";
  /** @type {Record<string, string>} */
  const meanings = {
    peak: `live at the peak${within}, at ${time}`,
    leaked: whole ? "never freed" : "allocated in the range and not freed by its end",
    lost: "lost: no pointer to them was left at the search",
    allocated: `allocated${within}, freed or not`,
    temporary: `freed${within} by their thread's very next call`,
    resident: data.timeline
      ? `in RAM at the highest scan${held}, at ${time}`
      : "in RAM at the chosen time",
    pinned: "(the bytes are the free space that those blocks pin)",
    live: "live at the chosen time",
    change: `${colours} how much each stack changed, up or down.`,
    before: `${colours} what was there before.`,
    after: `${colours} what was there after.`,
  };
  return meanings[state.measure];
}

/**
 * The view and the options that give the numbers of a range.
 * @param {{from: number, to: number}} range
 */
function commandText({ from, to }) {
  if (!data.timeline) return "";
  const view = { leaked: "leaks", allocated: "allocations" }[state.measure] ?? state.measure;
  const { boundedStart, boundedEnd } = data.timeline;
  const words = ["mpreport", view];
  const isDefault = data.memory === "all" || (data.memory === "heap" && !data.hasUnseen);
  if (!isDefault) words.push(`--memory=${data.memory}`);
  if (from || boundedStart) words.push(`--from=${secondsText(sliceTime(from))}s`);
  if (to < sliceCount || boundedEnd) words.push(`--to=${secondsText(sliceTime(to))}s`);
  return words.join(" ") + (data.filtered ? ", with this report's filters" : "");
}

/** @param {import("./amounts.js").Sum} sum */
function caveatText({ doubtful }) {
  if (state.measure === "resident" && !isInRange(amounts.now.time ?? 0)) {
    return `That is outside the range, of which the page holds no scan. Try: ${commandText(state)}`;
  }
  if (doubtful) return `Up to ${bytesText(doubtful)} may be false: its frees may be in a gap.`;
  const afterGap = data.timeline && data.gaps.some((gap) => gap.time <= sliceTime(state.to));
  return afterGap ? "Events were lost in or before this range." : "";
}

export function startDescription() {
  watch(AMOUNT_CHOICES, () => {
    const sum = sumOf(amounts.cells);
    const exact = `${countText(sum.bytes)} bytes in ${blocksText(sum.blocks)}`;
    fill(byId("total"), { title: exact }).textContent = amountText(sum);
    byId("meaning").textContent = meaningText();
    byId("caveat").textContent = caveatText(sum);
    const { name, slice } = amounts.now;
    const scan = {
      resident: { from: 0, to: sliceCount, notices: data.residentNotices },
      scans: { from: slice, to: slice + 1, notices: data.scanNotices[slice] },
    }[name];
    byId("command").textContent = commandText(scan ?? state);
    byId("scan-notices").textContent = scan?.notices ?? "";
  });
}
