// The SQL editor and its result.
import { address, link, remember } from "./address.js";
import { Refusal, runStatement, sendSql } from "./api.js";
import { button, empty, failure, fill, h, isAbort, newestOnly, select, toggle } from "./dom.js";
import { Editor } from "./editor.js";
import { count, duration, whole } from "./format.js";
import { text } from "./queries.js";
import { resultChart, resultTable } from "./result.js";
import { zone } from "./time.js";

const MOST_ROWS = 20_000;
const DRAFT = "varve.sql";

/** @type {Record<string, string>} */
const DOWNLOADS = {
  csv: "text/csv",
  jsonl: "application/jsonl",
  parquet: "application/vnd.apache.parquet",
};

/** A query that the page wrote, and so may run at once. One from the address never does. */
let trusted = "";

/** @param {string} sql */
export function openStatement(sql) {
  trusted = sql;
  location.hash = link({ view: "sql", sql });
}

/** @param {string} sql */
export function statementLink(sql, label = "") {
  const onclick = () => {
    trusted = sql;
  };
  return h("a", { href: link({ view: "sql", sql }), onclick }, label);
}

/** The statement keeps its columns, and starts on line 2. @param {string} sql */
function inZone(sql) {
  return `SET TimeZone = ${text(zone())};\n${sql}`;
}

class SqlView {
  /** @type {import("./api.js").Result | null} */
  result = null;
  /** What gave the result. */
  script = "";
  isRunning = false;
  asChart = address().get("as") === "chart";
  status = h("span", { role: "status", className: "muted" });
  problem = h("div");
  output = h("div", "output");
  runButton = button("Run", () => this.run(), "primary");
  cancelButton = button("Cancel", () => this.cancel());

  /** @param {AbortSignal} lifetime */
  constructor(lifetime) {
    const shared = address().get("sql");
    const sql = shared ?? sessionStorage.getItem(DRAFT) ?? "";
    this.beginRun = newestOnly(lifetime);
    this.beginShow = newestOnly(lifetime);
    this.editor = new Editor(sql, () => this.run(), lifetime);
    this.editor.input.addEventListener("input", () =>
      sessionStorage.setItem(DRAFT, this.editor.input.value),
    );
    this.modes = ["Table", "Chart"].map((label, i) =>
      toggle(label, false, () => {
        this.asChart = i === 1;
        remember({ as: this.asChart ? "chart" : null });
        this.show();
      }),
    );
    const formats = [
      ["", "Download…"],
      ["csv", "CSV"],
      ["jsonl", "JSON Lines"],
      ["parquet", "Parquet"],
    ];
    this.downloads = select("Download", formats, "", (format) => this.download(format));
    this.element = h(
      "div",
      "page full sql",
      h(
        "div",
        "card",
        this.editor.element,
        h(
          "div",
          "toolbar",
          this.runButton,
          this.cancelButton,
          this.status,
          h("span", "hint", "Ctrl+Enter runs · Ctrl+Space suggests"),
          h("div", "group", ...this.modes),
          this.downloads,
        ),
      ),
      this.problem,
      h("div", "card result", this.output),
    );
    this.element.onkeydown = (event) => {
      if (event.key === "Escape") this.cancel();
    };
    this.setRunning(false);
    this.show();

    if (sql && sql === trusted) this.run();
    else if (shared)
      fill(
        this.output,
        empty(
          "Read it, then run it",
          h("p", {}, "This statement came with the address, so it has not been run."),
        ),
      );
    trusted = "";
  }

  /** @param {boolean} isRunning */
  setRunning(isRunning) {
    this.isRunning = isRunning;
    this.cancelButton.hidden = !isRunning;
    this.runButton.ariaDisabled = this.output.ariaBusy = String(isRunning);
  }

  cancel() {
    if (!this.isRunning) return;
    this.beginRun();
    this.setRunning(false);
    this.status.textContent = "Cancelled. A write that had been committed stays.";
    this.editor.input.focus();
  }

  /** @param {string} doing @param {(signal: AbortSignal) => Promise<string>} work Gives what to say after. */
  async attempt(doing, work) {
    const signal = this.beginRun();
    const started = performance.now();
    const took = () => duration(Math.max(Math.round(performance.now() - started), 1));
    const timer = setInterval(() => {
      if (!signal.aborted) this.status.textContent = `${doing} ${took()}`;
    }, 1000);

    this.setRunning(true);
    this.status.textContent = doing;
    fill(this.problem);
    try {
      this.status.textContent = `${await work(signal)} · ${took()}`;
    } catch (error) {
      if (isAbort(error)) return;
      this.fail(error);
    } finally {
      clearInterval(timer);
    }
    this.setRunning(false);
  }

  /** @param {unknown} error */
  fail(error) {
    this.status.textContent = "";
    if (error instanceof Refusal && error.line && error.line > 1 && error.column) {
      const message = error.message.replace(/\s*\nLINE \d+:[\s\S]*/, "");
      this.editor.showFault(error.line - 1, error.column);
      fill(this.problem, failure(`Line ${error.line - 1}, column ${error.column}: ${message}`));
    } else fill(this.problem, failure(error));
  }

  run() {
    const sql = this.editor.input.value;
    if (this.isRunning || !sql.trim()) return;
    remember({ sql });
    this.editor.paint();
    this.attempt("Running…", async (signal) => {
      this.script = inZone(sql);
      this.result = null;
      try {
        this.result = await runStatement(this.script, MOST_ROWS, signal);
      } finally {
        if (!signal.aborted || !this.isRunning) this.show();
      }
      const { rows, isCut, changed } = this.result;
      if (isCut) return `The first ${whole(rows.length)} rows; a download has all`;
      return !rows.length && Number(changed)
        ? `${count(Number(changed), "row")} changed`
        : count(rows.length, "row");
    });
  }

  show() {
    const { result } = this;
    const signal = this.beginShow();
    this.modes.forEach((mode, i) => {
      mode.ariaPressed = String(this.asChart === (i === 1));
    });
    this.downloads.disabled = !result?.rows.length;
    if (!result && this.script) fill(this.output, empty("No result"));
    else if (!result)
      fill(
        this.output,
        empty(
          "Ask a question",
          h("p", {}, "The dialect is DuckDB's, with Varve's functions for time series."),
          h("code", {}, "SHOW TABLES"),
        ),
      );
    else if (!result.rows.length)
      fill(this.output, empty("Done", h("p", {}, "The statement gave no rows.")));
    else fill(this.output, this.asChart ? resultChart(result, signal) : resultTable(result));
  }

  /** Runs the query again, as a reader, so that no write is repeated. @param {string} format */
  download(format) {
    this.downloads.value = "";
    if (this.isRunning) return;
    this.attempt("Downloading…", async (signal) => {
      const file = await (await sendSql(this.script, DOWNLOADS[format], signal)).blob();
      const href = URL.createObjectURL(file);
      h("a", { href, download: `result.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      return "Downloaded";
    });
  }
}

/** @param {HTMLElement} main @param {AbortSignal} lifetime */
export function sqlView(main, lifetime) {
  const view = new SqlView(lifetime);
  fill(main, view.element);

  // Keys that were meant for another page must not run a stranger's statement.
  if (!address().has("sql")) view.editor.input.focus();
}
