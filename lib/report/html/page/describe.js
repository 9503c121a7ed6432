// Says exactly what the graph and the table show.
import { AMOUNT_CHOICES, amounts, isNoise, marginMatters, sumOf } from "./amounts.js";
import { commandText } from "./command.js";
import { LIFETIMES, data, isComparison } from "./data.js";
import { byId, fill } from "./dom.js";
import { isInRange, isWholeRun, sliceCount, sliceTime, state, watch } from "./state.js";
import { blocksText, bytesText, changeText, countText, timeText } from "./units.js";

/** @param {import("./amounts.js").Sum} sum */
export function amountText(sum) {
  const { bytes, blocks, bytesBefore, blocksBefore, margin, unseen } = sum;
  const isRough = marginMatters(margin, bytes - bytesBefore);
  const shared = state.measure === "resident" && data.residentIsEstimate;
  const about = shared || isRough ? "about " : "";
  const error = isRough ? ` ± ${bytesText(margin)}` : "";
  if (!isComparison) {
    const size = `${about}${bytesText(bytes)}${error}`;
    if (!unseen) return `${size} in ${blocksText(blocks)}`;
    return unseen === bytes
      ? `${size} that no hook saw`
      : `${size} (no hook saw ${bytesText(unseen)})`;
  }
  const [before, after, text] =
    state.unit === "bytes" ? [bytesBefore, bytes, bytesText] : [blocksBefore, blocks, countText];
  const change = changeText(after - before, text) + (state.unit === "bytes" ? error : "");
  return `${about}${change} (${text(before)} → ${text(after)})${isNoise(sum) ? ", within noise" : ""}`;
}

function meaningText() {
  const whole = isWholeRun();
  const within = whole ? "" : " in the range";
  const colours = "Orange grew and blue shrank. Widths show";
  const time = timeText(amounts.now.time ?? 0);
  const life = LIFETIMES.find(({ key }) => key === state.life);
  const held = amounts.now.name === "scans" ? " that the page holds of the range" : "";
  /** @type {Record<string, string>} */
  const meanings = {
    peak: `live at the peak${within}, at ${time}`,
    leaked: whole ? "never freed" : "allocated in the range and not freed by its end",
    lost: `lost${within && ", of those allocated in the range"}: no pointer to them was left at the search`,
    lifetimes: `allocated${within}${life ? ` and ${life.meaning}` : ". A frame has the colour of most of its blocks."}`,
    allocated: `allocated${within}, freed or not`,
    temporary: `${within && "allocated in the range and "}freed by their thread's very next call`,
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

/** @param {import("./amounts.js").Sum} sum */
function caveatText({ doubtful }) {
  if (state.measure === "resident" && !isInRange(amounts.now.time ?? 0)) {
    return `That is outside the range, of which the page holds no scan. Try: ${commandText(state)}`;
  }
  if (state.measure === "lost" && state.to <= (data.timeline?.firstSearch ?? 0)) {
    return "No search for lost blocks had ended by then. Move the end of the range to the right.";
  }
  if (doubtful) return `Up to ${bytesText(doubtful)} may be false: its frees may be in a gap.`;
  const afterGap = data.timeline && data.gaps.some((gap) => gap.time <= sliceTime(state.to));
  return afterGap ? "Events were lost in or before this range." : "";
}

export function startDescription() {
  byId("copy").addEventListener("click", () => {
    getSelection()?.selectAllChildren(byId("command"));
    // Where the clipboard is out of reach, the text stays selected.
    navigator.clipboard?.writeText(byId("command").textContent ?? "").catch(() => {});
  });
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
