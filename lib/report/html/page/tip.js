// The note that follows the pointer. It floats, so that nothing moves beneath the pointer.
import { byId } from "./dom.js";
import { clamp } from "./units.js";

const tip = byId("tip");
const TIP_GAP = 14;

/** @type {(event: PointerEvent, parts: Node[]) => void} */
export function showTip({ clientX, clientY }, parts) {
  tip.replaceChildren(...parts);
  tip.hidden = false;
  tip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tip;
  const fitsBelow = clientY + TIP_GAP + height < innerHeight;
  const room = document.documentElement.clientWidth - width;
  tip.style.left = `${clamp(clientX + TIP_GAP, 0, room)}px`;
  tip.style.top = `${fitsBelow ? clientY + TIP_GAP : Math.max(0, clientY - TIP_GAP - height)}px`;
}

export function hideTip() {
  tip.hidden = true;
}
