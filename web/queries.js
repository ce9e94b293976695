// All the SQL that the page writes. Names and values get in only through `name` and `text`.
import { iso } from "./time.js";

/**
 * @typedef {(string | null)[]} Key The values of a series' key columns, as text.
 * @typedef {{ table: string, time: string, keys: string[], fields: string[] }} Shape
 */

/** @param {string} value */
export function name(value) {
  return `"${value.replaceAll('"', '""')}"`;
}

/** @param {string} value */
export function text(value) {
  const parts = value.split("\0").map((part) => `'${part.replaceAll("'", "''")}'`);
  return parts.length > 1 ? `(${parts.join(" || chr(0) || ")})` : parts[0];
}

/** @param {string} table */
export function tableName(table) {
  return table.split(".").map(name).join(".");
}

/** As text, it suits a column with or without a zone. @param {number} time */
function instant(time) {
  return text(iso(time));
}

/** @param {string[]} columns */
function keyList(columns) {
  return `[${columns.map((column) => `${column}::VARCHAR`).join(", ")}]`;
}

/** @param {Shape} shape @param {Key[]} series */
function among(shape, series) {
  const tests = series.map((key) =>
    key.map(
      (value, i) => `${name(shape.keys[i])} ${value === null ? "IS NULL" : `= ${text(value)}`}`,
    ),
  );
  return shape.keys.length
    ? `(${tests.map((each) => `(${each.join(" AND ")})`).join("\n    OR ")})`
    : "true";
}

/** @param {Shape} shape @param {Key[]} series @param {number} from @param {number} to */
function rowsOf(shape, series, from, to, alias = "") {
  const time = name(shape.time);
  return `FROM ${tableName(shape.table)}${alias}
WHERE ${among(shape, series)}
  AND ${time} >= ${instant(from)} AND ${time} <= ${instant(to)}`;
}

export const TABLES = `SELECT table_schema || '.' || table_name AS name, table_type = 'VIEW' AS is_view
FROM information_schema.tables WHERE table_catalog = 'varve' ORDER BY 1`;

export const FUNCTIONS = `SELECT DISTINCT function_name AS name FROM duckdb_functions()
WHERE regexp_full_match(function_name, '[a-z][a-z0-9_]*') ORDER BY 1`;

export const RESERVED =
  "SELECT keyword_name AS name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'";

/** @param {string} table */
export function describe(table) {
  return `DESCRIBE ${tableName(table)}`;
}

/** @param {string} table @param {string | null} [time] */
export function sample(table, time) {
  return `SELECT *\nFROM ${tableName(table)}\n${time ? `ORDER BY ${name(time)} DESC\n` : ""}LIMIT 1000`;
}

/** @param {Shape} shape @param {Key[]} series @param {number} from @param {number} to */
export function readings(shape, series, from, to) {
  const columns = [shape.time, ...shape.keys, ...shape.fields].map(name);
  return `SELECT ${columns.join(", ")}\n${rowsOf(shape, series, from, to)}\nORDER BY ${columns[0]}`;
}

/**
 * A page of series, each with its newest reading. The server searches, so there may be millions.
 * @param {Shape} shape
 * @param {{ words: string[], quietBefore: number | null, skip: number, most: number }} wanted
 */
export function seriesPage(shape, { words, quietBefore, skip, most }) {
  const column = (/** @type {string} */ each) => `newest.${name(each)}`;
  const keys = shape.keys.map(column);
  const tests = words.map(
    (word) => `contains(lower(concat_ws(' ', ${keys.join(", ")})), lower(${text(word)}))`,
  );
  if (quietBefore !== null) tests.push(`${column(shape.time)} < ${instant(quietBefore)}`);
  return `SELECT ${keyList(keys)} AS key, epoch_ms(${column(shape.time)}) AS time,
  ${column(shape.fields[0])}::DOUBLE AS value
FROM latest(${text(shape.table)}) newest WHERE ${tests.join(" AND ") || "true"}
ORDER BY ${keys.join(", ")} LIMIT ${most} OFFSET ${skip}`;
}

/**
 * For each series and bucket, and each field i: the count `n<i>`, and in `m<i>` the first, lowest,
 * highest and last points as [microseconds, value].
 * @param {Shape} shape @param {Key[]} series
 * @param {number} from @param {number} to @param {number} bucketMs
 * @param {{ booleans: string[], onlyFinite: boolean }} values
 */
export function m4(shape, series, from, to, bucketMs, { booleans, onlyFinite }) {
  const time = `source.${name(shape.time)}`;
  const keys = shape.keys.map((key) => `source.${name(key)}`);
  const bucket = `time_bucket(INTERVAL '${Math.round(bucketMs * 1000)} microseconds', ${time})`;
  const inner = shape.fields.map((field, i) => {
    const value = `source.${name(field)}${booleans.includes(field) ? "::INTEGER" : ""}`;
    const filter = onlyFinite ? ` FILTER (isfinite(${value}::DOUBLE))` : "";
    return `count(${value})${filter} AS n${i}, m4(${time}, ${value})${filter} AS m${i}`;
  });
  const outer = shape.fields.map(
    (_, i) => `n${i}, [[epoch_us(p.time), p.value::DOUBLE] FOR p IN m${i}] AS m${i}`,
  );
  return `SELECT ${keyList(keys.map((_, i) => `k${i}`))} AS key, ${outer.join(", ")} FROM (
SELECT ${[...keys.map((key, i) => `${key} AS k${i}`), ...inner].join(", ")}
${rowsOf(shape, series, from, to, " source")}
GROUP BY ${[...keys, bucket].join(", ")})`;
}
