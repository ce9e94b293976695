// Panes over one range of time, and the ways to move it: mouse, wheel, touch and keys.
import { h } from "./dom.js";
import { Pane } from "./pane.js";
import { EARLIEST, LATEST } from "./time.js";

/** @typedef {import("./pane.js").Range} Range */

const LEAST_SPAN_MS = 2;
const LEAST_DRAG_PX = 6;

/** @param {Range} range @returns {Range} */
export function bounded({ from, to }) {
  const margin = Math.max(LEAST_SPAN_MS - (to - from), 0) / 2;
  const start = Math.min(Math.max(from - margin, EARLIEST), LATEST - LEAST_SPAN_MS);
  return { from: start, to: Math.max(Math.min(to + margin, LATEST), start + LEAST_SPAN_MS) };
}

export class Chart {
  /** @type {Map<string, Pane>} */
  panes = new Map();
  range = { from: 0, to: 1 };
  element = h("div", {
    className: "chart",
    tabIndex: 0,
    role: "group",
    ariaLabel: "Chart. Arrow keys pan, plus and minus zoom, and 0 shows everything.",
  });

  /**
   * @param {() => void} onMove Called after the user has changed the range.
   * @param {() => void} showAll
   * @param {AbortSignal} lifetime
   */
  constructor(onMove, showAll, lifetime) {
    this.onMove = onMove;
    /** @type {Record<string, () => void>} */
    const keys = {
      ArrowLeft: () => this.pan(-0.2),
      ArrowRight: () => this.pan(0.2),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: showAll,
    };
    this.element.ondblclick = showAll;
    this.element.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    };
    addEventListener("restyle", () => this.setRange(this.range), { signal: lifetime });
    lifetime.addEventListener("abort", () => this.show(new Map()));
  }

  /** @param {Map<string, import("./lines.js").Line[]>} groups By the titles of their panes. */
  show(groups) {
    if (JSON.stringify([...groups.keys()]) !== JSON.stringify([...this.panes.keys()])) {
      for (const pane of this.panes.values()) pane.close();
      this.panes = new Map([...groups.keys()].map((title) => [title, new Pane(title)]));
      for (const pane of this.panes.values()) {
        this.element.append(pane.element);
        this.listen(pane);
      }
    }
    for (const [title, lines] of groups) this.panes.get(title)?.show(lines, this.range);
  }

  /** @param {Range} range */
  setRange(range) {
    this.range = bounded(range);
    for (const pane of this.panes.values()) pane.show(pane.lines, this.range);
  }

  /** @param {Range} range */
  move(range) {
    this.setRange(range);
    this.onMove();
  }

  /** @param {number} share Of the width. */
  pan(share) {
    this.cut(share, 1 + share);
  }

  /** @param {number} factor @param {number} fixed The share of the width that stays in its place. */
  zoom(factor, fixed = 0.5) {
    const least = LEAST_SPAN_MS / (this.range.to - this.range.from);
    const by = Math.max(factor, least);
    this.cut(fixed - fixed * by, fixed + (1 - fixed) * by);
  }

  /** Shows what lies between two shares of the width. @param {number} left @param {number} right */
  cut(left, right) {
    const { from, to } = this.range;
    this.move({ from: from + left * (to - from), to: from + right * (to - from) });
  }

  /** A mouse drags out a range, or pans with Shift. A finger pans, and two pinch. @param {Pane} pane */
  listen({ plot }) {
    const area = plot.over;
    /** @type {Map<number, number>} */
    const pointers = new Map();
    const place = (/** @type {MouseEvent} */ event) =>
      (event.clientX - area.getBoundingClientRect().left) / area.clientWidth;
    const mark = (/** @type {number} */ left, /** @type {number} */ right) => {
      const [width, height] = [area.clientWidth, area.clientHeight];
      plot.setSelect({ left: left * width, width: (right - left) * width, top: 0, height }, false);
    };
    /** @type {number | null} */
    let anchor = null;
    const dragged = (/** @type {PointerEvent} */ event) => {
      const ends = [anchor ?? 0, Math.min(Math.max(place(event), 0), 1)];
      return [Math.min(...ends), Math.max(...ends)];
    };

    area.onpointerdown = (event) => {
      if (event.button !== 0) return;
      area.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, place(event));
      anchor = event.pointerType === "mouse" && !event.shiftKey ? place(event) : null;
    };
    area.onpointermove = (event) => {
      const before = pointers.get(event.pointerId);
      if (before === undefined) return;
      const now = place(event);
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      pointers.set(event.pointerId, now);
      if (anchor !== null) {
        const [left, right] = dragged(event);
        mark(left, right);
      } else if (other === undefined) this.pan(before - now);
      else if (now !== other) this.zoom(Math.abs((before - other) / (now - other)), other);
    };
    area.onpointerup = area.onpointercancel = (event) => {
      const [left, right] = dragged(event);
      if (anchor !== null && (right - left) * area.clientWidth >= LEAST_DRAG_PX)
        this.cut(left, right);
      mark(0, 0);
      anchor = null;
      pointers.delete(event.pointerId);
    };
    area.onwheel = (event) => {
      // Where the panes do not fit, the plain wheel has to scroll them.
      const scrolls = this.element.scrollHeight > this.element.clientHeight + 1;
      const pixels = event.deltaMode ? 30 : 1;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY))
        this.pan((event.deltaX * pixels) / area.clientWidth);
      else if (scrolls && !event.ctrlKey) return;
      else this.zoom(Math.exp((event.deltaY * pixels) / 400), place(event));
      event.preventDefault();
    };
  }
}
