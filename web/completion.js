// What SQL is made of, for colours and for suggestions.
import { query } from "./api.js";
import { describe, FUNCTIONS, name, RESERVED, TABLES } from "./queries.js";

/** @typedef {{ text: string, insert: string, kind: string }} Suggestion */

const KEYWORDS = `ALL ALTER AND AS ASC ASOF BETWEEN BY CASE CAST CREATE CROSS DELETE DESC DESCRIBE
DISTINCT DROP ELSE END EXCEPT EXISTS EXPLAIN FALSE FILTER FROM FULL GROUP HAVING ILIKE IN INNER INSERT
INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT MERGE NOT NULL OFFSET ON OR ORDER OVER PARTITION PIVOT
QUALIFY RIGHT SELECT SET SHOW TABLE THEN TIMESTAMPTZ TRUE UNION UPDATE USE USING VALUES VIEW WHEN WHERE
WINDOW WITH`.split(/\s+/);

const TOKEN =
  /(?<comment>--.*|\/\*[\s\S]*?(?:\*\/|$))|(?<string>'[^']*'?)|(?<quoted>"[^"]*"?)|(?<number>\d[\d.]*)|(?<word>[\p{L}_][\p{L}\d_]*)|[\s\S]/gu;

const MOST_SUGGESTIONS = 8;

/** @param {string} sql */
export function tokens(sql) {
  return [...sql.matchAll(TOKEN)].map(({ 0: text, index, groups = {} }) => {
    let kind = Object.keys(groups).find((each) => groups[each]) ?? "";
    if (kind === "word" && KEYWORDS.includes(text.toUpperCase())) kind = "keyword";
    else if (kind === "word" && sql[index + text.length] === "(") kind = "function";
    return { text, kind, start: index, end: index + text.length };
  });
}

/** Makes the function that suggests endings for the word before the caret.
 * @param {AbortSignal} lifetime */
export function completer(lifetime) {
  /** @type {Map<string, Promise<string[]>>} */
  const known = new Map();

  /** A list that cannot be had only makes for fewer suggestions. @param {string} sql */
  function names(sql, column = "name") {
    const list =
      known.get(sql) ??
      query(sql, lifetime).then(
        (rows) => rows.map((row) => row[column]),
        () => /** @type {string[]} */ ([]),
      );
    known.set(sql, list);
    return list;
  }

  return async (/** @type {string} */ sql, /** @type {number} */ caret) => {
    const [tables, functions, reserved] = await Promise.all(
      [TABLES, FUNCTIONS, RESERVED].map((each) => names(each)),
    );
    const bare = sql.toLowerCase().replaceAll('"', "");
    const used = tables.filter((table) => bare.includes(table.toLowerCase()));
    const columns = await Promise.all(used.map((table) => names(describe(table), "column_name")));
    const spell = (/** @type {string} */ word) =>
      /^[a-z_]\w*$/i.test(word) && !reserved.includes(word.toLowerCase()) ? word : name(word);

    const before = sql.slice(Math.max(caret - 500, 0), caret);
    const path = before.match(/[\p{L}\d_.]*$/u)?.[0] ?? "";
    const word = path.slice(path.lastIndexOf(".") + 1);
    const wantsTable = /\b(from|join|into|update|table|describe)\s+[\p{L}\d_.]*$/iu.test(before);
    const starts = (/** @type {string} */ text, /** @type {string} */ typed) =>
      text.toLowerCase().startsWith(typed.toLowerCase());
    /** @type {(list: string[], kind: string, insert: (text: string) => string) => Suggestion[]} */
    const offer = (list, kind, insert) =>
      list
        .filter((text) => starts(text, word))
        .map((text) => ({ text, kind, insert: insert(text) }));

    const offeredTables = tables
      .filter((table) => starts(table, path) || starts(table.split(".")[1], path))
      .map((text) => ({ text, kind: "table", insert: text.split(".").map(spell).join(".") }));
    if (offeredTables.length && (wantsTable || path !== word))
      return { start: caret - path.length, suggestions: offeredTables.slice(0, MOST_SUGGESTIONS) };

    const suggestions = offer([...new Set(columns.flat())], "column", spell);
    if (path === word)
      suggestions.push(
        ...offer(KEYWORDS, "keyword", (text) => `${text} `),
        ...offeredTables,
        ...offer(functions, "function", (text) => `${text}(`).sort(
          (a, b) => a.text.length - b.text.length,
        ),
      );
    return { start: caret - word.length, suggestions: suggestions.slice(0, MOST_SUGGESTIONS) };
  };
}
