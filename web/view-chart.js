// A table's series and their chart. Each view of it is one m4 query.
import { address, remember } from "./address.js";
import { query, tableInfo } from "./api.js";
import { bounded, Chart } from "./chart.js";
import {
  button,
  empty,
  failure,
  fill,
  h,
  isAbort,
  newestOnly,
  pause,
  select,
  toggle,
} from "./dom.js";
import { duration } from "./format.js";
import { COLOURS, makeLine } from "./lines.js";
import { m4, readings } from "./queries.js";
import { rangeBar } from "./range-bar.js";
import { SeriesList, seriesLabel } from "./series-list.js";
import { iso, parseTime, parseUtc, roundStep } from "./time.js";
import { openStatement } from "./view-sql.js";

/**
 * @typedef {import("./api.js").Info} Info
 * @typedef {import("./queries.js").Key} Key
 * @typedef {import("./lines.js").Line} Line
 */

const LIVE_EVERY_MS = 2000;
const LIVE_INFO_EVERY_MS = 10_000;
const LIVE_SPAN_MS = 300_000;
const MOST_FIELD_BUTTONS = 8;

/** A key of such a name says what is measured, so its values seldom share a scale. */
const QUANTITY = /^_?(metric|measurement|field|name|unit|quantity|signal|topic)$/i;

/** The columns that can be drawn, the likeliest first. @param {Info} info */
export function chartFields({ schema, contract }) {
  const rank = (/** @type {import("./api.js").Column} */ { name, type }) =>
    name === "value" ? 0 : name.startsWith("_") ? 3 : /^(double|float)/.test(type) ? 1 : 2;
  return schema
    .filter(({ type }) => /^(int|long|float|double|decimal|boolean)\b/.test(type))
    .filter(({ name }) => contract?.time_column && !contract.series_key.includes(name))
    .sort((a, b) => rank(a) - rank(b))
    .map(({ name }) => name);
}

/** What is drawn until the user chooses. Names with "_" are Varve's own. @param {string[]} fields */
function firstFields([first, second]) {
  return first === "value" || !second || second.startsWith("_") ? [first] : [first, second];
}

export class ChartView {
  isLive = false;
  onlyFinite = false;
  /** The usual step of each line that has been drawn. @type {Map<string, number>} */
  steps = new Map();
  status = h("span", { role: "status" });
  message = h("div", "overlay");
  fieldBar = h("div", "toolbar");

  /** @param {Info} info @param {(info: Info) => void} onInfo @param {AbortSignal} lifetime */
  constructor(info, onInfo, lifetime) {
    this.onInfo = onInfo;
    const keys = info.contract?.series_key ?? [];
    const asked = address();
    this.info = info;
    this.infoTime = Date.now();
    this.allFields = chartFields(info);
    const fields = this.allFields.filter((field) => asked.getAll("field").includes(field));
    this.shape = {
      table: info.name,
      time: info.contract?.time_column ?? "",
      keys,
      fields: fields.length ? fields : firstFields(this.allFields),
    };
    this.split = asked.get("split") ?? keys.find((key) => QUANTITY.test(key)) ?? "";
    this.lifetime = lifetime;
    this.begin = newestOnly(lifetime);
    this.chart = new Chart(
      () => this.setLive(false, 120),
      () => this.showAll(),
      lifetime,
    );
    this.bar = rangeBar(
      this.chart,
      {
        showLast: (ms) => this.showLast(ms),
        showAll: () => this.showAll(),
        setLive: (isOn) => (isOn ? this.goLive() : this.setLive(false)),
      },
      keys.length > 0 && this.splitPicker(),
    );
    this.list = keys.length ? new SeriesList(info, this.shape, () => this.load(), lifetime) : null;
    this.element = this.layOut();
    this.showFields();
    addEventListener("restyle", () => this.bar.update(this.isLive), { signal: lifetime });

    const [from, to] = ["from", "to"].map((end) => parseTime(asked.get(end) ?? ""));
    const liveMs = Number(asked.get("live")) * 1000;
    this.isLive = liveMs > 0 && Number.isFinite(liveMs);
    if (this.isLive) this.chart.setRange({ from: Date.now() - liveMs, to: Date.now() });
    else this.chart.setRange(from < to ? { from, to } : this.everything());
    this.load();
  }

  layOut() {
    const hint = h(
      "span",
      "hint",
      "Drag or scroll to zoom · Shift-drag to pan · Double-click for all",
    );
    const rows = () => {
      const { from, to } = this.chart.range;
      if (this.series.length) openStatement(readings(this.shape, this.series, from, to));
    };
    return h(
      "div",
      "explore",
      this.list?.element,
      h(
        "div",
        "plots card",
        this.bar.element,
        this.fieldBar,
        h("div", "stage", this.chart.element, this.message),
        h("footer", {}, this.status, hint, button("Open these rows in SQL", rows, "plain")),
      ),
    );
  }

  showFields() {
    const { shape, allFields } = this;
    const choose = (/** @type {string} */ field, /** @type {boolean} */ isOn) => {
      const fields = allFields.filter((each) =>
        each === field ? isOn : shape.fields.includes(each),
      );
      if (fields.length) shape.fields = fields;
      remember({ field: shape.fields });
      this.showFields();
      [...this.fieldBar.querySelectorAll("button")]
        .find((each) => each.textContent === field)
        ?.focus();
      this.list?.load(0);
      this.load();
    };
    const near = allFields.filter(
      (field, i) => i < MOST_FIELD_BUTTONS || shape.fields.includes(field),
    );
    const far = allFields.filter((field) => !near.includes(field)).map((field) => [field]);
    fill(
      this.fieldBar,
      ...(allFields.length > 1 ? near : []).map((field) =>
        toggle(field, shape.fields.includes(field), (isOn) => choose(field, isOn), "chip"),
      ),
      far.length > 0 &&
        select("More columns", [["", `${far.length} more…`], ...far], "", (field) =>
          choose(field, true),
        ),
    );
  }

  splitPicker() {
    const { keys } = this.shape;
    const choices = [["", "Together"], ...keys.map((key) => [key, `By ${key}`])];
    return select("Panes", choices, keys.includes(this.split) ? this.split : "", (split) => {
      this.split = split;
      remember({ split });
      this.load();
    });
  }

  /** @returns {Map<string, number>} */
  get chosen() {
    return this.list?.chosen ?? new Map([["[]", 0]]);
  }

  /** @returns {Key[]} */
  get series() {
    return [...this.chosen.keys()].map((id) => JSON.parse(id));
  }

  everything() {
    const [from, to] = [this.info.oldest_time, this.info.newest_time].map(
      (time) => parseUtc(time) || 0,
    );
    const margin = to > from ? 0 : 30_000;
    return { from: from - margin, to: to + margin + 1 };
  }

  /** @param {AbortSignal} signal */
  async renewInfo(signal) {
    this.info = await tableInfo(this.shape.table, signal);
    this.infoTime = Date.now();
    this.onInfo(this.info);
    this.list?.refresh(this.info);
  }

  /** Rows may have come since the page was opened. A failure shows in the query that follows. */
  async freshRange() {
    await this.renewInfo(this.lifetime).catch(() => {});
    return this.everything();
  }

  async showAll() {
    this.chart.move(await this.freshRange());
  }

  /** @param {number} ms */
  async showLast(ms) {
    const { to } = this.isLive ? this.chart.range : await this.freshRange();
    this.chart.setRange({ from: to - ms, to });
    this.load();
  }

  goLive() {
    const { from, to } = this.chart.range;
    if (Date.now() - to > to - from || to - from > 12 * LIVE_SPAN_MS)
      this.chart.setRange({ from: Date.now() - LIVE_SPAN_MS, to: Date.now() });
    this.setLive(true);
  }

  /** @param {boolean} isOn */
  setLive(isOn, delayMs = 0) {
    this.isLive = isOn;
    this.load(delayMs);
  }

  async load(delayMs = 0) {
    const signal = this.begin();
    this.bar.update(this.isLive);
    this.chart.element.ariaBusy = "true";
    try {
      await pause(delayMs, signal);
      for (;;) {
        if (!(this.isLive && document.hidden)) await this.draw(signal);
        if (!this.isLive) return;
        await pause(LIVE_EVERY_MS, signal);
      }
    } catch (error) {
      if (!isAbort(error)) throw error;
    }
  }

  /** Shows any failure, so that a live chart outlasts it. @param {AbortSignal} signal */
  async draw(signal) {
    const span = this.chart.range.to - this.chart.range.from;
    if (this.isLive) this.chart.setRange({ from: Date.now() - span, to: Date.now() });
    const { from, to } = this.chart.range;
    this.bar.update(this.isLive);
    if (this.isLive) remember({ live: String(Math.round(span) / 1000), from: null, to: null });
    else remember({ live: null, from: iso(from), to: iso(to) });
    if (this.list?.choosesFirst) return;

    try {
      if (this.isLive && Date.now() - this.infoTime > LIVE_INFO_EVERY_MS)
        await this.renewInfo(signal);
      if (this.chosen.size) await this.drawSeries(signal);
      else {
        this.chart.show(new Map());
        this.status.textContent = "";
        fill(
          this.message,
          empty("Choose series to chart", h("p", {}, "Click one in the list, or search for it.")),
        );
      }
    } catch (error) {
      signal.throwIfAborted();
      fill(
        this.message,
        failure(error, () => this.load()),
      );
    }
    this.chart.element.ariaBusy = "false";
  }

  /** @param {AbortSignal} signal */
  async drawSeries(signal) {
    const { from, to } = this.chart.range;
    const started = performance.now();
    const bucketMs = roundStep((to - from) / Math.max(this.chart.element.clientWidth * 2, 400));

    // What lies just outside lets lines run to the edges, and a pan begin without a blank.
    const known = [...this.steps.values()].filter(Boolean);
    const margin = Math.max((to - from) / 8, known.length ? 2 * Math.min(...known) : 0);
    const wider = bounded({ from: from - margin, to: to + margin });
    const rows = await this.fetchBuckets(wider.from, wider.to, bucketMs, signal);

    const panes = this.group(rows);
    const isBlank = [...panes.values()].flat().every((line) => !line.times.length);

    this.chart.show(panes);
    this.status.textContent = `Extremes of each ${duration(bucketMs)} · ${Math.round(performance.now() - started)} ms`;
    fill(
      this.message,
      isBlank &&
        empty(
          this.isLive ? "Waiting for readings" : "No readings in this range",
          button("Show all of the table's time", () => this.showAll()),
        ),
    );
  }

  /** @param {number} from @param {number} to @param {number} bucketMs @param {AbortSignal} signal
   * @returns {Promise<Record<string, any>[]>} */
  async fetchBuckets(from, to, bucketMs, signal) {
    const { shape, onlyFinite } = this;
    const booleans = this.info.schema
      .filter(({ type }) => type === "boolean")
      .map(({ name }) => name);
    const rows = await query(
      m4(shape, this.series, from, to, bucketMs, { booleans, onlyFinite }),
      signal,
    );

    // A NaN is its bucket's highest value, and would hide a spike. Leaving it out costs speed.
    /** @type {[number, unknown][]} */
    const points = rows.flatMap((row) => shape.fields.flatMap((_, i) => row[`m${i}`] ?? []));
    if (onlyFinite || points.every(([, value]) => Number.isFinite(value))) return rows;
    this.onlyFinite = true;
    return this.fetchBuckets(from, to, bucketMs, signal);
  }

  /** The lines of each pane. @param {Record<string, any>[]} rows */
  group(rows) {
    const { keys, fields } = this.shape;
    const at = keys.indexOf(this.split);
    const byKey = Map.groupBy(rows, (row) => JSON.stringify(row.key));
    /** @type {Map<string, Line[]>} */
    const panes = new Map();
    const steps = new Map();

    fields.forEach((field, i) => {
      for (const [id, colour] of this.chosen) {
        /** @type {Key} */
        const key = JSON.parse(id);
        const buckets = (byKey.get(id) ?? [])
          .filter((row) => row[`n${i}`])
          .map((row) => ({
            count: row[`n${i}`],
            points: row[`m${i}`].map((/** @type {number[]} */ [us, value]) => [us / 1000, value]),
          }));
        const rest = seriesLabel(key.filter((_, k) => k !== at));
        const label = rest || field;
        const line = makeLine(
          label,
          keys.length ? colour : i % COLOURS,
          buckets,
          this.steps.get(id + field),
        );
        const showsField = at < 0 || (rest ? this.allFields : fields).length > 1;
        const title = seriesLabel([...(at < 0 ? [] : [key[at]]), ...(showsField ? [field] : [])]);
        steps.set(id + field, line.step);
        panes.set(title, [...(panes.get(title) ?? []), line]);
      }
    });
    this.steps = steps;
    return panes;
  }
}
