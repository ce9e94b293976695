// A table's series, searched by the server and read a page at a time.
import { address, remember } from "./address.js";
import { query } from "./api.js";
import {
  button,
  empty,
  failure,
  fill,
  h,
  isAbort,
  newestOnly,
  pause,
  searchBox,
  toggle,
} from "./dom.js";
import { duration, parseDuration, reading, short } from "./format.js";
import { COLOURS } from "./lines.js";
import { swatch } from "./pane.js";
import { seriesPage } from "./queries.js";
import { parseUtc, stamp } from "./time.js";

/**
 * @typedef {import("./queries.js").Key} Key
 * @typedef {{ key: Key, time: number, value: unknown }} Series
 */

const PAGE = 100;
const FIRST_CHOSEN = 6;

/** @param {Key} key */
export function seriesLabel(key) {
  return key.map((value) => (value === "" ? "(empty)" : (value ?? "(null)"))).join(" · ");
}

/** @param {string} text @param {number} length */
function isKey(text, length) {
  try {
    const key = JSON.parse(text);
    const isValue = (/** @type {unknown} */ value) => value === null || typeof value === "string";
    return key.length === length && key.every(isValue) && JSON.stringify(key) === text;
  } catch {
    return false;
  }
}

export class SeriesList {
  /** The colour of each chosen series, by its key in JSON. @type {Map<string, number>} */
  chosen = new Map();
  /** @type {Series[]} */
  shown = [];
  find = address().get("find") ?? "";
  onlyQuiet = address().has("quiet");
  list = h("div", { className: "series-list", role: "group", ariaLabel: "Series" });
  status = h("span", { role: "status" });

  /**
   * @param {import("./api.js").Info} info
   * @param {import("./queries.js").Shape} shape
   * @param {() => void} onChoice
   * @param {AbortSignal} lifetime
   */
  constructor(info, shape, onChoice, lifetime) {
    this.info = info;
    this.shape = shape;
    this.onChoice = onChoice;
    this.begin = newestOnly(lifetime);
    for (const text of address().getAll("series"))
      if (isKey(text, shape.keys.length)) this.add(text);
    this.choosesFirst = !address().has("series");

    const { series, quiet_series: quiet } = info.freshness ?? {};
    const search = searchBox(
      `Search ${series ? `${short(series)} ` : ""}series`,
      (text) => {
        this.find = text;
        this.load(0, 150);
      },
      this.find,
    );
    const filter = toggle(`${short(quiet ?? 0)} quiet`, this.onlyQuiet, (isOn) => {
      this.onlyQuiet = isOn;
      this.load(0);
    });
    filter.title = `Silent for over ${info.contract?.late_after} before the newest reading`;
    filter.hidden = !quiet && !this.onlyQuiet;
    const clear = button("Clear", () => this.choose([]), "plain");
    this.element = h(
      "aside",
      "series card",
      h("header", {}, search, filter),
      this.list,
      h("footer", {}, this.status, clear),
    );
    this.element.onkeydown = (event) => this.step(event, search);
    this.load(0);
  }

  /** @param {KeyboardEvent} event @param {HTMLElement} search */
  step(event, search) {
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    const stops = [search, ...this.list.querySelectorAll("button")];
    const at = stops.indexOf(/** @type {HTMLElement} */ (event.target));
    stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    event.preventDefault();
  }

  /** @param {string} id */
  add(id) {
    const used = new Set(this.chosen.values());
    const free = [...Array(COLOURS).keys()].find((colour) => !used.has(colour));
    if (free !== undefined && !this.chosen.has(id)) this.chosen.set(id, free);
  }

  /** Series that stay keep their colours. @param {string[]} ids */
  choose(ids) {
    for (const id of this.chosen.keys()) if (!ids.includes(id)) this.chosen.delete(id);
    for (const id of ids) this.add(id);
    this.choosesFirst = false;
    remember({ series: this.chosen.size ? [...this.chosen.keys()] : "" });
    this.markChosen();
    if (ids.length > COLOURS) this.status.textContent = `A chart takes ${COLOURS} series`;
    this.onChoice();
  }

  markChosen() {
    for (const row of this.list.querySelectorAll("button")) {
      const colour = this.chosen.get(row.value);
      if (!row.value) continue;
      row.ariaPressed = String(colour !== undefined);
      row.querySelector("i")?.replaceWith(swatch(colour ?? 0));
    }
    this.status.textContent = `${this.chosen.size} charted`;
  }

  get newest() {
    return parseUtc(this.info.newest_time);
  }

  get quietBefore() {
    return this.newest - parseDuration(this.info.contract?.late_after ?? "");
  }

  /** @param {Series} series @param {number} index */
  row({ key, time, value }, index) {
    const id = JSON.stringify(key);
    const label = seriesLabel(key);
    const onclick = () => {
      const others = [...this.chosen.keys()].filter((each) => each !== id);
      this.choose(this.chosen.has(id) ? others : [...others, id]);
    };
    const title = `${label}\nLast reading: ${stamp(time)}`;
    return h(
      "button",
      { type: "button", value: id, title, tabIndex: index ? -1 : 0, onclick },
      swatch(0),
      h("span", {}, label),
      time < this.quietBefore && h("em", "badge warn", `quiet ${duration(this.newest - time)}`),
      h("small", {}, typeof value === "number" ? reading(value) : String(value ?? "")),
    );
  }

  /** Renews the values, unless that would disturb the user. @param {import("./api.js").Info} info */
  refresh(info) {
    this.info = info;
    if (this.shown.length <= PAGE && !this.list.contains(document.activeElement)) this.load(0);
  }

  /** @param {number} skip How many of the series that are shown stay. */
  async load(skip, delayMs = 0) {
    const signal = this.begin();
    this.list.ariaBusy = "true";
    try {
      await pause(delayMs, signal);
      remember({ find: this.find || null, quiet: this.onlyQuiet ? "1" : null });
      const words = this.find.split(/[\s·]+/).filter(Boolean);
      const quietBefore = this.onlyQuiet ? this.quietBefore : null;
      const sql = seriesPage(this.shape, { words, quietBefore, skip, most: PAGE + 1 });
      const found = /** @type {Series[]} */ (await query(sql, signal));

      this.shown = [...this.shown.slice(0, skip), ...found.slice(0, PAGE)];
      const rows = this.shown.map((series, i) => this.row(series, i));
      fill(
        this.list,
        ...rows,
        found.length > PAGE && button("Show more", () => this.load(this.shown.length), "more"),
        !rows.length && empty("No series match", h("p", {}, "Each word must be part of the key.")),
      );
      if (skip) rows[skip]?.focus();
      this.markChosen();
      if (this.choosesFirst)
        this.choose(this.shown.slice(0, FIRST_CHOSEN).map(({ key }) => JSON.stringify(key)));
    } catch (error) {
      if (isAbort(error)) return;
      fill(
        this.list,
        failure(error, () => this.load(0)),
      );
    }
    this.list.ariaBusy = "false";
  }
}
