// One plot, with its legend and read-out. uPlot has the scales, axes and cursor. The lines are painted
// here, since each has times of its own.
import { fill, h } from "./dom.js";
import { reading, scaleLabels } from "./format.js";
import { extent, isJoined, nearest, seek } from "./lines.js";
import { stamp, tickLabels, ticks } from "./time.js";
import uPlot from "./uplot.js";

/**
 * @typedef {import("./lines.js").Line} Line
 * @typedef {{ from: number, to: number }} Range
 */

const FONT = "11px Inter, system-ui, sans-serif";

/** @param {number} colour */
export function swatch(colour, className = "swatch") {
  const element = h("i", className);
  element.style.setProperty("--colour", `var(--line-${colour})`);
  return element;
}

/** The points that show, with those just outside that lines lead to.
 * @param {Line} line @param {Range} range */
function visible(line, { from, to }) {
  const [first, end] = [seek(line, from), seek(line, to + 0.0005)];
  return [isJoined(line, first) ? first - 1 : first, isJoined(line, end) ? end + 1 : end];
}

export class Pane {
  /** @type {Line[]} */
  lines = [];
  range = { from: 0, to: 1 };
  /** @type {Line | null} */
  highlighted = null;
  legend = h("ul", "legend");
  marks = h("div", "marks");
  canvas = h("div", "canvas");
  readout = h("div", { className: "readout", hidden: true });

  /** @param {string} title */
  constructor(title) {
    this.element = h(
      "section",
      "pane",
      h("header", {}, title && h("h3", {}, title), this.legend),
      this.canvas,
    );
    this.plot = new uPlot(this.options(), [[], []], this.canvas);
    this.plot.over.append(this.marks, this.readout);
    this.observer = new ResizeObserver(() => {
      this.plot.setSize({ width: this.canvas.clientWidth, height: this.canvas.clientHeight });
    });
    this.observer.observe(this.canvas);
  }

  /** @param {string} name */
  colour(name) {
    return getComputedStyle(document.body).getPropertyValue(name);
  }

  /** @returns {uPlot.Options} */
  options() {
    const axis = {
      font: FONT,
      stroke: () => this.colour("--muted"),
      grid: { stroke: () => this.colour("--grid"), width: 1 },
      ticks: { show: false },
    };
    return {
      width: 300,
      height: 200,
      padding: [8, 22, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { x: false, y: false },
        bind: { mousedown: () => null, dblclick: () => null },
        sync: { key: "time" },
      },
      series: [{}, { paths: () => null, points: { show: false } }],
      scales: {
        x: { time: false, range: () => [this.range.from, this.range.to] },
        y: {
          range: (_, low, high) => {
            const margin = Math.max((high - low) * 0.08, Math.abs(high) * 1e-12);
            const room = high > low ? margin : Math.abs(high) * 0.1 || 1;
            return [low - room, high + room];
          },
        },
      },
      axes: [
        {
          ...axis,
          size: 36,
          space: 1,
          splits: (plot, _, from, to) =>
            ticks(from, to, plot.width / (to - from < 9000 ? 110 : 85)),
          values: (_, times) => tickLabels(times),
        },
        {
          ...axis,
          space: 36,
          size: (_, labels) => Math.max(52, ...(labels ?? []).map((each) => each.length * 7 + 12)),
          values: (_, values) => scaleLabels(values),
        },
      ],
      hooks: { draw: [() => this.paint()], setCursor: [() => this.point()] },
    };
  }

  /** @param {Line[]} lines @param {Range} range */
  show(lines, range) {
    const extents = lines.map((line) => {
      const [first, end] = visible(line, range);
      return extent(line, first, end);
    });
    const low = Math.min(...extents.map(([each]) => each));
    const high = Math.max(...extents.map(([, each]) => each));

    this.lines = lines;
    this.range = range;
    this.plot.setData([[range.from, range.to], low <= high ? [low, high] : [0, 1]]);
    fill(this.legend, ...lines.map((line) => this.legendEntry(line)));
  }

  /** @param {Line} line */
  legendEntry(line) {
    const [low, high] = extent(
      line,
      seek(line, this.range.from),
      seek(line, this.range.to + 0.0005),
    );
    const span = low === high ? reading(low) : `${reading(low)} to ${reading(high)}`;
    const highlight = (/** @type {Line | null} */ which) => () => {
      this.highlighted = which;
      this.plot.redraw(false);
    };
    return h(
      "li",
      { onpointerenter: highlight(line), onpointerleave: highlight(null) },
      swatch(line.colour),
      h("span", { title: line.label }, line.label),
      h("small", {}, low <= high ? span : "no readings"),
    );
  }

  paint() {
    const { ctx, bbox } = this.plot;
    const ratio = uPlot.pxRatio;
    const isAnyHighlighted = this.lines.some((line) => line === this.highlighted);

    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - 3 * ratio, bbox.top, bbox.width + 6 * ratio, bbox.height);
    ctx.clip();
    ctx.lineJoin = "round";
    for (const line of this.lines) {
      const [first, end] = visible(line, this.range);
      const isSparse = end - first < bbox.width / ratio / 12;
      const [stroke, dots] = [new Path2D(), new Path2D()];

      for (let i = first; i < end; i++) {
        if (Number.isNaN(line.values[i])) continue;
        const x = this.plot.valToPos(line.times[i], "x", true);
        const y = this.plot.valToPos(line.values[i], "y", true);
        if (i > first && isJoined(line, i)) stroke.lineTo(x, y);
        else stroke.moveTo(x, y);

        // A lone reading, or a burst within a pixel, would not show as a line.
        if (isSparse || !isJoined(line, i)) {
          dots.moveTo(x, y);
          dots.arc(x, y, (isSparse ? 2.5 : 1.2) * ratio, 0, 2 * Math.PI);
        }
      }

      // Dense lines are bands, and would hide one another.
      const isDense = end - first > bbox.width / ratio;
      if (isAnyHighlighted) ctx.globalAlpha = line === this.highlighted ? 1 : 0.15;
      else ctx.globalAlpha = isDense && this.lines.length > 1 ? 0.8 : 1;
      ctx.lineWidth = (isDense ? 1 : 1.5) * ratio;
      ctx.fillStyle = ctx.strokeStyle = this.colour(`--line-${line.colour}`);
      ctx.stroke(stroke);
      ctx.fill(dots);
    }
    ctx.restore();
  }

  /** Marks the readings at the cursor. */
  point() {
    const { plot, range } = this;
    const left = plot.cursor.left ?? -1;
    const width = plot.over.clientWidth;
    const time = plot.posToVal(left, "x");
    const found = (left < 0 ? [] : this.lines)
      .map((line) => ({ line, i: nearest(line, time, ((range.to - range.from) / width) * 8) }))
      .filter(({ i }) => i >= 0)
      .map(({ line, i }) => ({ line, time: line.times[i], value: line.values[i] }))
      .sort((a, b) => b.value - a.value);

    const marks = found.map(({ line, time, value }) => {
      const mark = swatch(line.colour, "mark");
      mark.style.translate = `${plot.valToPos(time, "x")}px ${plot.valToPos(value, "y")}px`;
      return mark;
    });
    fill(this.marks, ...marks);
    this.readout.hidden = !found.length;
    if (!found.length) return;

    const closest = found.reduce((a, b) =>
      Math.abs(b.time - time) < Math.abs(a.time - time) ? b : a,
    );
    const rows = found.map(({ line, value }) =>
      h("div", {}, swatch(line.colour), h("span", {}, line.label), h("b", {}, reading(value))),
    );
    fill(this.readout, h("time", {}, stamp(closest.time)), ...rows);
    const own = this.readout.offsetWidth;
    this.readout.style.left = `${Math.max(left + 16 + own > width ? left - 16 - own : left + 16, 0)}px`;
  }

  close() {
    this.observer.disconnect();
    this.plot.destroy();
    this.element.remove();
  }
}
