// The lake's tables, with their size and freshness.
import { link } from "./address.js";
import { query, tableInfo } from "./api.js";
import { empty, failure, fill, h, isAbort, searchBox } from "./dom.js";
import { age, count, parseDuration, short, size } from "./format.js";
import { sample, TABLES } from "./queries.js";
import { parseUtc, stamp } from "./time.js";
import { statementLink } from "./view-sql.js";

/** @typedef {import("./api.js").Info} Info */

/** @param {Info} info */
export function freshness({ freshness, contract, rollup, rows }) {
  const seconds = freshness?.age_seconds ?? null;
  const isFresh = seconds !== null && seconds * 1000 <= parseDuration(contract?.late_after ?? "");
  const quiet = freshness?.quiet_series;
  return [
    rollup && h("em", "badge", `rollup by ${rollup.bucket}`),
    !rows && h("em", "badge", "empty"),
    seconds !== null &&
      h("em", `badge dot ${isFresh ? "good" : ""}`, `newest ${age(seconds * 1000)}`),
    !!quiet && h("em", "badge warn", `${short(quiet)} quiet series`),
  ];
}

/** @param {Info} info */
function figures(info) {
  const figure = (/** @type {string} */ label, /** @type {string} */ value) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value));
  const series = info.freshness?.series;
  const days = [info.oldest_time, info.newest_time].flatMap((time) => {
    const instant = parseUtc(time);
    return Number.isNaN(instant) ? [] : stamp(instant).slice(0, 10);
  });
  return [
    h(
      "dl",
      "figures",
      figure("Rows", short(info.rows)),
      series ? figure("Series", short(series)) : figure("Columns", short(info.schema.length)),
      figure("Size", size(info.bytes)),
    ),
    h("p", "muted", [...new Set(days)].join(" to ") || "No times"),
    h("div", "badges", ...freshness(info)),
  ];
}

/** A table's facts are fetched when its card comes into sight.
 * @param {string} name @param {boolean} isView @param {AbortSignal} lifetime */
function card(name, isView, lifetime) {
  const [namespace, table] = name.split(".");
  const title = h("h2", {}, h("span", "muted", `${namespace}.`), table);
  const element = isView ? statementLink(sample(name)) : h("a", { href: link({ table: name }) });
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    try {
      fill(element, title, ...figures(await tableInfo(name, lifetime)));
    } catch (error) {
      if (!isAbort(error)) fill(element, title, failure(error));
    }
  });

  element.className = "card table-card";
  fill(element, title, isView && h("div", "badges", h("em", "badge", "view")));
  if (!isView) observer.observe(element);
  return element;
}

/** @param {HTMLElement} main @param {AbortSignal} lifetime */
export async function tablesView(main, lifetime) {
  const tables = await query(TABLES, lifetime);
  if (!tables.length) {
    const advice = empty(
      "No tables yet",
      h("p", {}, "Drop a CSV, JSON or Parquet file on this page, or load a small plant with"),
      h("code", {}, "varve demo"),
      h("a", { className: "button primary", href: link({ view: "import" }) }, "Import a file"),
    );
    return fill(main, advice);
  }

  const cards = tables.map(({ name, is_view }) => card(name, is_view, lifetime));
  const none = Object.assign(empty("No table has such a name"), { hidden: true });
  const search = searchBox(`Search ${count(tables.length, "table")}`, (text) => {
    cards.forEach((each, i) => {
      each.hidden = !tables[i].name.toLowerCase().includes(text.trim().toLowerCase());
    });
    none.hidden = cards.some((each) => !each.hidden);
  });
  fill(
    main,
    h(
      "div",
      "page",
      h("div", "heading", h("h1", {}, "Tables"), search),
      h("div", "cards", ...cards),
      none,
    ),
  );
}
