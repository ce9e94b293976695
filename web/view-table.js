// One table: its chart, or its contract, columns, rollups, bindings and history.
import { address, link } from "./address.js";
import { Refusal, tableFacts, tableInfo } from "./api.js";
import { empty, failure, fill, h, isAbort } from "./dom.js";
import { count, size, whole } from "./format.js";
import { grid } from "./grid.js";
import { sample } from "./queries.js";
import { parseTime, stamp } from "./time.js";
import { ChartView, chartFields } from "./view-chart.js";
import { statementLink } from "./view-sql.js";
import { freshness } from "./view-tables.js";

/** @typedef {import("./api.js").Info} Info */

const ESSENTIALS = [
  "time_column",
  "series_key",
  "primary_key",
  "chunk",
  "dedup_rule",
  "dedup_key",
  "retention",
  "late_after",
];

/** @param {string | null | undefined} time */
const when = (time) => (time ? stamp(Math.floor(parseTime(time) / 1000) * 1000) : "never");

/** @param {string} table */
const tableLink = (table) => h("a", { href: link({ table }) }, table);

/** @param {string} text */
const none = (text) => h("p", "muted", text);

/** @param {string} title @param {() => Node | Promise<Node>} make */
function section(title, make, className = "") {
  const element = h(
    "section",
    { className: `card ${className}`, ariaLabel: title },
    h("h2", {}, title),
  );
  Promise.resolve(make()).then(
    (content) => element.append(content),
    (error) => isAbort(error) || element.append(failure(error)),
  );
  return element;
}

/** @param {[string, unknown][]} settings */
function settingList(settings) {
  const items = settings.flatMap(([name, value]) => [
    h("dt", {}, name.replaceAll("_", " ")),
    h("dd", {}, [value].flat().join(", ") || "none"),
  ]);
  return h("dl", "settings", ...items);
}

/** @param {Info} info */
function contract({ contract }) {
  const settings = Object.entries(contract ?? {}).filter(([name]) => name !== "rollups");
  const others = settingList(settings.filter(([name]) => !ESSENTIALS.includes(name)));
  return h(
    "div",
    {},
    settingList(settings.filter(([name]) => ESSENTIALS.includes(name))),
    h("details", {}, h("summary", {}, "Other settings"), others),
  );
}

/** @param {Info} info */
function columns({ schema, contract }) {
  const role = (/** @type {string} */ name) =>
    name === contract?.time_column
      ? "time"
      : contract?.series_key.includes(name)
        ? "series key"
        : "";
  const rows = schema.map(({ name, type, doc }) => [
    name,
    h("code", {}, type),
    h("span", {}, role(name) && h("em", "badge", role(name)), doc && ` ${doc}`),
  ]);
  return grid(["Name", "Type", ""], rows);
}

/** @param {Info} info @param {AbortSignal} lifetime */
async function rollups({ contract, rollup }, lifetime) {
  if (rollup) {
    const source = rollup.source ? tableLink(rollup.source) : "another table";
    return h(
      "p",
      {},
      "A rollup of ",
      source,
      ` by ${rollup.bucket}, refreshed ${when(rollup.refreshed)}.`,
    );
  }
  const all = await Promise.all((contract?.rollups ?? []).map((name) => tableInfo(name, lifetime)));
  if (!all.length) return none("None. CREATE MATERIALIZED ROLLUP makes one.");
  const rows = all.map(({ name, rollup, rows }) => [
    tableLink(name),
    rollup?.bucket ?? "",
    when(rollup?.refreshed),
    whole(rows),
  ]);
  return grid(["Rollup", "Bucket", "Refreshed", "Rows"], rows, [false, false, false, true]);
}

/** @param {string} table @param {AbortSignal} lifetime */
async function bindings(table, lifetime) {
  /** @type {Record<string, string | number>[]} */
  const all = await tableFacts(table, "/bindings", lifetime);
  if (!all.length) return none("None. “varve bind add” makes a table follow a topic.");
  const members = ["name", "source", "policy", "state", "dead_letters"];
  const rows = all.map((binding) => members.map((member) => String(binding[member] ?? "")));
  return grid(["Name", "Source", "Policy", "State", "Dead letters"], rows, [
    false,
    false,
    false,
    false,
    true,
  ]);
}

/** @param {string} table @param {AbortSignal} lifetime */
async function history(table, lifetime) {
  /** @type {Record<string, any>[]} */
  const all = await tableFacts(table, "/history", lifetime);
  if (!all.length) return none("Nothing has been committed yet.");
  const rows = all.reverse().map((snapshot) => {
    const marks = [
      snapshot.current && "current",
      snapshot.rolled_back && "rolled back",
      ...snapshot.tags,
    ];
    return [
      when(snapshot.time),
      h(
        "span",
        "badges",
        snapshot.operation,
        ...marks.map((mark) => mark && h("em", "badge", mark)),
      ),
      ...[snapshot.rows_added, snapshot.rows_removed, snapshot.total_rows].map((rows) =>
        whole(rows ?? 0),
      ),
      h("code", {}, snapshot.snapshot_id),
    ];
  });
  return grid(["Time", "Operation", "Added", "Removed", "Rows", "Snapshot"], rows, [
    false,
    false,
    true,
    true,
    true,
  ]);
}

/** @param {Info} info @param {AbortSignal} lifetime */
function details(info, lifetime) {
  const element = h("div", "details");
  const show = () =>
    fill(
      element,
      section("Contract", () => contract(info)),
      section("Columns", () => columns(info)),
      section("Rollups", () => rollups(info, lifetime)),
      section("Bindings", () => bindings(info.name, lifetime)),
      section("History", () => history(info.name, lifetime), "wide"),
    );
  addEventListener("restyle", show, { signal: lifetime });
  show();
  return element;
}

/** @param {HTMLElement} main @param {AbortSignal} lifetime */
export async function tableView(main, lifetime) {
  const name = address().get("table") ?? "";
  const info = await tableInfo(name, lifetime).catch((error) => {
    if (!(error instanceof Refusal) || error.status !== 404) throw error;
  });
  if (!info) {
    const back = h("a", { className: "button", href: link({}) }, "See the tables");
    return fill(main, empty(`There is no table ${name}`, back));
  }

  const canChart = chartFields(info).length > 0 && info.rows > 0;
  const showsChart = canChart && address().get("tab") !== "details";
  const tab = (
    /** @type {string} */ label,
    /** @type {string | null} */ tab,
    /** @type {boolean} */ isCurrent,
  ) => h("a", { href: link({ table: name, tab }), ariaCurrent: isCurrent ? "page" : null }, label);
  const facts = h("div", "badges");
  const showFacts = (/** @type {Info} */ info) =>
    fill(
      facts,
      h("span", "muted", `${count(info.rows, "row")} · ${size(info.bytes)}`),
      ...freshness(info),
    );
  showFacts(info);
  const heading = h(
    "div",
    "heading",
    h("h1", {}, name),
    facts,
    h(
      "nav",
      { className: "tabs", ariaLabel: "Table" },
      canChart && tab("Chart", null, showsChart),
      statementLink(sample(name, info.contract?.time_column), "Rows"),
      tab("Details", "details", !showsChart),
    ),
  );
  const body = showsChart
    ? new ChartView(info, showFacts, lifetime).element
    : details(info, lifetime);
  fill(main, h("div", showsChart ? "page full" : "page", heading, body));
}
