// The controls for a chart's range of time.
import { button, h, iconButton, toggle } from "./dom.js";
import { parseDuration } from "./format.js";
import { parseTime, stamp } from "./time.js";

/**
 * @param {import("./chart.js").Chart} chart
 * @param {{ showLast: (ms: number) => void, showAll: () => void, setLive: (isOn: boolean) => void }} actions
 * @param {import("./dom.js").Child} extra A control to go among them.
 */
export function rangeBar(chart, { showLast, showAll, setLive }, extra) {
  const live = toggle("Live", false, setLive, "live");
  const ends = ["From", "To"].map((ariaLabel) => h("input", { ariaLabel, spellcheck: false }));
  const presets = ["5m", "1h", "1d", "7d", "30d", "1y"].map((span) =>
    button(span, () => showLast(parseDuration(span))),
  );

  ends.forEach((input, i) => {
    input.onchange = () => {
      const time = parseTime(input.value.trim());
      const { from, to } = chart.range;
      input.setCustomValidity(Number.isNaN(time) ? "Write a time as 2024-06-01 14:30" : "");
      if (!input.reportValidity()) return;
      if (i === 0) chart.move({ from: time, to: time < to ? to : time + to - from });
      else chart.move({ from: time > from ? from : time - to + from, to: time });
    };
  });

  return {
    element: h(
      "div",
      "toolbar",
      h("div", "group", ...presets, button("All", showAll)),
      h(
        "div",
        "group",
        iconButton("left", "Earlier", () => chart.pan(-0.5)),
        iconButton("minus", "Zoom out", () => chart.zoom(2)),
        iconButton("plus", "Zoom in", () => chart.zoom(0.5)),
        iconButton("right", "Later", () => chart.pan(0.5)),
      ),
      live,
      extra,
      h("div", "group ends", ...ends),
    ),

    /** @param {boolean} isLive */
    update(isLive) {
      const { from, to } = chart.range;
      const unit = to - from < 60_000 ? 1 : 1000;
      live.ariaPressed = String(isLive);
      [from, to].forEach((time, i) => {
        if (isLive && ends[i] === document.activeElement) return;
        ends[i].value = stamp(Math.round(time / unit) * unit);
        ends[i].setCustomValidity("");
      });
    },
  };
}
