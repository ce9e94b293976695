// A statement's rows, as a table or a chart.
import { Chart } from "./chart.js";
import { empty, h } from "./dom.js";
import { reading } from "./format.js";
import { grid } from "./grid.js";
import { COLOURS, makeLine } from "./lines.js";
import { seriesLabel } from "./series-list.js";
import { parseTime } from "./time.js";

/** @typedef {import("./api.js").Result} Result */

const MOST_LINES = 24;
const MOST_BARS = 100;

/** @param {string} json @returns {string | null} */
const asText = (json) => (json === "null" ? null : json[0] === '"' ? JSON.parse(json) : json);

/** @param {string} json */
const asTime = (json) => parseTime(json.slice(1, -1));

/** The columns whose values, nulls aside, all pass. @param {Result} result @param {(json: string) => boolean} test */
function columnsWhere({ columns, rows }, test) {
  return [...columns.keys()].filter(
    (i) =>
      rows.some((row) => row[i] !== "null") &&
      rows.every((row) => row[i] === "null" || test(row[i])),
  );
}

/** @param {Result} result */
const numberColumns = (result) =>
  columnsWhere(result, (json) => /^(-?\d|"(nan|-?inf)"$)/.test(json));

/** @param {Result} result */
export function resultTable(result) {
  const numbers = numberColumns(result);
  const isNumeric = result.columns.map((_, i) => numbers.includes(i));
  return grid(
    result.columns,
    result.rows.map((row) => row.map(asText)),
    isNumeric,
  );
}

/** @param {Result} result @param {number[]} labels @param {number} column */
function bars({ columns, rows }, labels, column) {
  const shown = rows.slice(0, MOST_BARS);
  const values = shown.map((row) => Number(row[column]));
  const top = Math.max(...values.map((value) => Math.abs(value) || 0)) || 1;
  const items = shown.flatMap((row, i) => {
    const bar = h("i", values[i] < 0 ? "negative" : "");
    bar.style.width = `${(Math.abs(values[i] || 0) / top) * 100}%`;
    return [
      h("span", {}, seriesLabel(labels.map((label) => asText(row[label]))) || String(i + 1)),
      h("b", {}, Number.isNaN(values[i]) ? (asText(row[column]) ?? "null") : reading(values[i])),
      bar,
    ];
  });
  const title =
    columns[column] + (rows.length > MOST_BARS ? `, in the first ${MOST_BARS} rows` : "");
  return h("div", { className: "bars", tabIndex: 0 }, h("h3", {}, title), ...items);
}

/** Numbers over the first column of times, with a line for each value of the text columns; or bars.
 * @param {Result} result @param {AbortSignal} lifetime */
export function resultChart(result, lifetime) {
  const times = columnsWhere(result, (json) => !Number.isNaN(asTime(json)));
  const numbers = numberColumns(result);
  const labels = [...result.columns.keys()].filter(
    (i) => !times.includes(i) && !numbers.includes(i),
  );
  if (!numbers.length)
    return empty("Nothing to draw", h("p", {}, "A chart needs a column of numbers."));
  if (!times.length) return bars(result, labels, numbers[numbers.length - 1]);

  const timed = result.rows
    .filter((row) => row[times[0]] !== "null")
    .map((row) => ({ row, time: asTime(row[times[0]]) }));
  const groups = [
    ...Map.groupBy(timed, ({ row }) => seriesLabel(labels.map((i) => asText(row[i])))),
  ];
  const linesOf = (/** @type {number} */ column, /** @type {number} */ index) =>
    groups.slice(0, MOST_LINES).map(([label, rows], i) => {
      /** @type {import("./lines.js").Bucket[]} */
      const buckets = rows.map(({ row, time }) => ({
        count: 1,
        points: [[time, Number(row[column])]],
      }));
      return makeLine(
        label || result.columns[column],
        (labels.length ? i : index) % COLOURS,
        buckets,
      );
    });

  const [from, to] = [Math.min, Math.max].map((pick) => pick(...timed.map(({ time }) => time)));
  const showAll = () => chart.setRange({ from, to });
  const chart = new Chart(() => {}, showAll, lifetime);
  showAll();
  chart.show(
    new Map(
      labels.length
        ? numbers.map((column, i) => [result.columns[column], linesOf(column, i)])
        : [["", numbers.flatMap(linesOf)]],
    ),
  );
  const cut =
    groups.length > MOST_LINES &&
    h("p", "muted", `The first ${MOST_LINES} of ${groups.length} lines.`);
  return h("div", "stage", chart.element, cut);
}
