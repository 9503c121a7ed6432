// RSS by cause, for each point of the timeline.
import { data, layerNamed } from "./data.js";

/** From the bottom up, as in lib/report/history.h. */
export const CAUSES = [
  { key: "profiler", name: "The profiler's own" },
  { key: "static", name: "Static data and stacks" },
  { key: "files", name: "Code and files" },
  { key: "shared", name: "Shared memory" },
  { key: "anonymous", name: "Anonymous mappings" },
  { key: "blocks", name: "Live blocks" },
  { key: "spare", name: "Allocator's spare, or unrecorded" },
  { key: "remainder", name: "Not found by the scan" },
];

const BLOCKS_BAND = CAUSES.findIndex(({ key }) => key === "blocks");

/**
 * Each point has the latest scan that the page holds, cut off at the point's RSS.
 * @param {import("./data.js").Timeline} line
 * @returns {({time: number, bytes: number[]} | null)[]}
 */
export function causesAtPoints({ points, pointsInSlice, bands }) {
  const scans = layerNamed("scans")?.levels ?? [];
  const levelHasAllBlocks =
    ["all", "heap"].includes(data.memoryOption) &&
    !data.residentIsEstimate &&
    !data.filters.some((word) => /^--(tid|function)=/.test(word));
  let latest = -1;
  return points.map(([level, rss], point) => {
    const slice = Math.floor(point / pointsInSlice);
    if (scans[slice]?.[0]) latest = slice;
    if (latest < 0) return null;
    const bytes = [...bands[latest]];
    // Blocks that were freed since the scan have become spare memory, if RSS has not fallen.
    const freed = levelHasAllBlocks ? Math.max(0, bytes[BLOCKS_BAND] - level) : 0;
    bytes[BLOCKS_BAND] -= freed;
    bytes[BLOCKS_BAND + 1] += freed;
    let room = rss;
    const held = bytes.map((size) => {
      const part = Math.min(size, room);
      room -= part;
      return part;
    });
    return { time: scans[latest][1], bytes: held };
  });
}
