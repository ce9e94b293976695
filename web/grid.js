// Rows of text as a table, a page at a time.
import { button, h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

const PAGE = 200;

/**
 * @param {Child[]} heads
 * @param {(Node | string | null)[][]} rows
 * @param {boolean[]} isNumeric For each column.
 */
export function grid(heads, rows, isNumeric = []) {
  const kind = (/** @type {number} */ i) => (isNumeric[i] ? "number" : "");
  const cell = (/** @type {Node | string | null} */ value, /** @type {number} */ i) =>
    h("td", kind(i), value ?? h("span", "null", "null"));
  const body = h("tbody");
  const more = button("Show more", () => showMore(), "more");
  const showMore = () => {
    const page = rows.slice(body.rows.length, body.rows.length + PAGE);
    body.append(...page.map((row) => h("tr", {}, ...row.map(cell))));
    more.hidden = body.rows.length === rows.length;
  };

  showMore();
  const head = h("thead", {}, h("tr", {}, ...heads.map((each, i) => h("th", kind(i), each))));
  return h("div", { className: "grid", tabIndex: 0 }, h("table", {}, head, body), more);
}
