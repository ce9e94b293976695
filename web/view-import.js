// Shows how a file would be read, asks what the server cannot tell, and imports it.
import { link } from "./address.js";
import { Refusal, sendRows } from "./api.js";
import {
  button,
  empty,
  failure,
  fill,
  h,
  icon,
  isAbort,
  newestOnly,
  pause,
  select,
  toggle,
} from "./dom.js";
import { count, size } from "./format.js";
import { grid } from "./grid.js";

/**
 * @typedef {{ table: string, created: boolean, rows: number, schema: import("./api.js").Column[],
 *   contract: Record<string, string>, preview: (string | null)[][] }} Plan
 * @typedef {{ inputs: Record<string, string | number>[], tables: Plan[], notes: string[] }} Report
 */

/** The server's parameters, which its messages name as flags. Without `choices`, one takes any text.
 * @type {Record<string, { label: string, example?: string, choices?: string[][], hints?: string[] }>} */
const OPTIONS = {
  "time-column": { label: "Time column", example: "detect", hints: ["none"] },
  "series-key": { label: "Series key", example: "column, column" },
  timezone: {
    label: "Zone of its times",
    example: "UTC",
    hints: Intl.supportedValuesOf("timeZone"),
  },
  "time-format": {
    label: "Time format",
    example: "dmy, mdy or %d.%m.%Y %H:%M",
    hints: ["dmy", "mdy"],
  },
  "time-unit": { label: "Unit of epochs", choices: [["s"], ["ms"], ["us"], ["ns"]] },
  "clock-change": {
    label: "Doubled hours",
    choices: [
      ["before", "Before the change"],
      ["after", "After the change"],
    ],
  },
  "truncate-times": { label: "Nanoseconds", choices: [["true", "Drop them"]] },
  decimal: {
    label: "Decimal mark",
    choices: [
      [".", "Point"],
      [",", "Comma"],
    ],
  },
  delimiter: { label: "Delimiter", example: "detect", hints: [",", ";", "|", "tab"] },
  "header-line": { label: "Line of the header", example: "detect" },
  "no-header": { label: "Header", choices: [["true", "There is none"]] },
  encoding: {
    label: "Encoding",
    example: "detect",
    hints: ["utf-8", "windows-1250", "windows-1252"],
  },
  null: { label: "Null is also written", example: "-999" },
};

/** @type {Record<string, string[][]>} */
const ANSWERS = {
  "time-format": [
    ["dmy", "Day first"],
    ["mdy", "Month first"],
  ],
};

/** @type {File | null} */
let dropped = null;

/** Opens this view with a file. @param {File} file */
export function importFile(file) {
  dropped = file;
  history.pushState(null, "", link({ view: "import" }));
  dispatchEvent(new Event("hashchange"));
}

/** @param {File} file @returns {Promise<Record<string, string>>} */
async function describeFile(file) {
  const head = new TextDecoder("latin1").decode(await file.slice(0, 256).arrayBuffer());
  const name = file.name.toLowerCase().replace(/\.(gz|zst)$/, "");
  const isJson =
    /\.(json|jsonl|ndjson)$/.test(name) || (!/\.[ct]sv$/.test(name) && /^\s*[[{]/.test(head));
  if (head.startsWith("PK\x03\x04"))
    throw new Error("This is a workbook or a zip file. Save it as CSV.");
  if (name.endsWith(".lp"))
    throw new Error("Load line protocol with “varve import”, or send it to /api/v2/write.");
  return {
    "Content-Type": head.startsWith("PAR1")
      ? "application/vnd.apache.parquet"
      : isJson
        ? "application/json"
        : "text/csv",
    ...(/\.gz$/i.test(file.name) && { "Content-Encoding": "gzip" }),
    ...(/\.zst$/i.test(file.name) && { "Content-Encoding": "zstd" }),
  };
}

/** The options that a message names. @param {string} message */
function mentioned(message) {
  const named = (/** @type {string} */ name) =>
    new RegExp(`(--|\\?|give )${name}\\b`).test(message);
  return Object.keys(OPTIONS).filter(named);
}

/** A message of the server, with the controls' names for its flags. @param {string} message */
function reworded(message) {
  return message
    .replace(/^the input: /, "")
    .replace(/(?:--|\?)([a-z-]+)/g, (flag, name) =>
      Object.hasOwn(OPTIONS, name) ? `“${OPTIONS[name].label}”` : flag,
    );
}

class ImportView {
  options = new URLSearchParams();
  /** Makes it safe to send the same import again. */
  batchId = "";
  progress = h("progress", { hidden: true, ariaLabel: "Upload" });
  status = h("span", { role: "status", className: "muted" });
  outcome = h("div", "outcome");
  fields = h("div", "fields");
  importButton = button("Import", () => this.commit(), "primary");

  /** @param {File} file @param {AbortSignal} lifetime */
  constructor(file, lifetime) {
    const stem = file.name
      .replace(/\..*/, "")
      .replace(/[^\p{L}\d_]+/gu, "_")
      .toLowerCase();
    this.file = file;
    this.begin = newestOnly(lifetime);
    this.table = h("input", { value: `default.${stem || "file"}`, spellcheck: false });
    this.table.oninput = () => this.rehearse(400);
    this.form = h(
      "fieldset",
      {},
      h(
        "div",
        "card target",
        h("label", {}, "Into the table", this.table),
        this.status,
        this.progress,
        this.importButton,
      ),
      this.outcome,
      h("details", "card", h("summary", {}, "How to read it"), this.fields),
    );
    this.element = h(
      "div",
      "page import",
      h(
        "div",
        "heading",
        h("h1", {}, file.name),
        h("span", "muted", size(file.size)),
        chooser("Another file"),
      ),
      this.form,
    );
    this.rehearse();
  }

  /** @param {string} name @param {string} value */
  set(name, value) {
    if (value === (this.options.get(name) ?? "")) return;
    if (value) this.options.set(name, value);
    else this.options.delete(name);
    this.rehearse();
  }

  /** @param {string} name @param {string} place Tells its copies apart. */
  field(name, place) {
    const { label, example, choices, hints = [] } = OPTIONS[name];
    const value = this.options.get(name) ?? "";
    if (choices)
      return h(
        "label",
        {},
        label,
        select(label, [["", "Detect"], ...choices], value, (each) => this.set(name, each)),
      );

    const list = h(
      "datalist",
      { id: `${place}-${name}` },
      ...hints.map((value) => h("option", { value })),
    );
    const input = h("input", { value, placeholder: example, spellcheck: false });
    input.setAttribute("list", list.id);
    input.onchange = () => this.set(name, input.value);
    return h("label", {}, label, input, list);
  }

  /** @param {URLSearchParams} options @param {Record<string, string>} headers @param {string} doing */
  async send(options, headers, doing) {
    const signal = this.begin();
    const show = (/** @type {number} */ share) => {
      if (share < 1) this.progress.value = share;
      else this.progress.removeAttribute("value");
      this.status.textContent = share < 1 ? `Sending… ${Math.floor(share * 100)}%` : doing;
    };
    this.progress.hidden = false;
    show(0);
    try {
      const all = { ...(await describeFile(this.file)), ...headers };
      return await sendRows(this.table.value.trim(), options, this.file, all, show, signal);
    } finally {
      if (!signal.aborted) {
        this.progress.hidden = true;
        this.status.textContent = "";
      }
    }
  }

  async rehearse(delayMs = 0) {
    this.importButton.disabled = true;
    this.batchId = `explorer-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
    for (const [i, name] of Object.keys(OPTIONS).entries()) {
      const old = this.fields.children[i];
      if (!old) this.fields.append(this.field(name, "option"));
      else if (!old.contains(document.activeElement)) old.replaceWith(this.field(name, "option"));
    }
    try {
      await pause(delayMs, this.begin());
      this.showPlan(
        await this.send(new URLSearchParams([...this.options, ["dry-run", ""]]), {}, "Reading…"),
      );
    } catch (error) {
      if (!isAbort(error)) fill(this.outcome, this.question(error));
    }
  }

  /** A refusal, with the controls that would answer it. @param {unknown} error */
  question(error) {
    const names = error instanceof Refusal && error.status === 400 ? mentioned(error.message) : [];
    if (!(error instanceof Refusal) || !names.length) return failure(error, () => this.rehearse());

    const controls = names.map((name) => {
      const answers =
        OPTIONS[name].choices ?? (error.message.includes("dmy") ? ANSWERS[name] : null);
      return (
        answers?.map(([value, label]) => button(label ?? value, () => this.set(name, value))) ??
        this.field(name, "question")
      );
    });
    return h(
      "div",
      { className: "notice ask", role: "alert" },
      h("h2", {}, "The file leaves a doubt"),
      h("p", {}, reworded(error.message.replace(/; give \?time-format dmy or .*mdy$/, "."))),
      h("div", "toolbar", ...controls.flat()),
    );
  }

  /** @param {string} text */
  note(text) {
    const [, advice, key] = text.match(/(.*); consider --series-key (.*)/s) ?? [];
    if (!key) return h("li", {}, reworded(text));
    return h(
      "li",
      {},
      `${advice}. `,
      button(`Use ${key}`, () => this.set("series-key", key), "chip"),
    );
  }

  /** @param {Report} report */
  showPlan({ inputs: [input], tables: [plan], notes }) {
    if (!plan?.rows) return fill(this.outcome, empty("The file has no rows"));

    const { contract } = plan;
    const shown = [...plan.schema.entries()].filter(
      ([, { name }]) => name !== contract["ingest-time-column"],
    );
    const keys = contract["series-key"]?.split(",") ?? [];
    const heads = shown.map(([, { name, type }]) => {
      const isTime = name === contract["time-column"];
      const key = toggle(
        "key",
        keys.includes(name),
        (isOn) =>
          this.set(
            "series-key",
            (isOn ? [...keys, name] : keys.filter((each) => each !== name)).join(","),
          ),
        "chip",
      );
      Object.assign(key, {
        ariaLabel: `${name} names a series`,
        title: "Part of what names a series",
        disabled: !plan.created,
      });
      const canBeKey =
        !isTime && (keys.includes(name) || (plan.created && /^(string|long|int)/.test(type)));
      return h(
        "div",
        "column",
        name,
        h(
          "div",
          "badges",
          h("code", {}, type),
          isTime && h("em", "badge good", "time"),
          canBeKey && key,
        ),
      );
    });
    const delimiter =
      input.delimiter && `split at ${input.delimiter === "\t" ? "tabs" : `“${input.delimiter}”`}`;
    const reading = [String(input.format).toUpperCase(), input.encoding, delimiter]
      .filter(Boolean)
      .join(" · ");
    const open = [...new Set(notes.flatMap(mentioned))].filter((name) => name !== "series-key");
    fill(
      this.outcome,
      h(
        "section",
        "card",
        h(
          "div",
          "heading",
          h(
            "h2",
            {},
            `${count(plan.rows, "row")} for ${plan.created ? "the new table " : ""}${plan.table}`,
          ),
          h("span", "muted", reading),
        ),
        grid(
          heads,
          plan.preview.map((row) => shown.map(([i]) => row[i])),
        ),
        h("ul", "notes", ...notes.map((note) => this.note(note))),
        open.length > 0 && h("div", "fields", ...open.map((name) => this.field(name, "note"))),
      ),
    );
    this.importButton.disabled = false;
  }

  async commit() {
    const table = this.table.value.trim();
    this.form.disabled = true;
    this.outcome.querySelector(".notice")?.remove();
    try {
      const { rows } = await this.send(
        this.options,
        { "Idempotency-Key": this.batchId },
        "Committing…",
      );
      const open = h("a", { className: "button primary", href: link({ table }) }, `Open ${table}`);
      fill(this.element, empty(`Imported ${count(rows, "row")}`, open, chooser("Another file")));
      open.focus();
    } catch (error) {
      if (!isAbort(error)) this.outcome.prepend(failure(error, () => this.commit()));
    }
    this.form.disabled = false;
  }
}

/** @param {string} label */
function chooser(label, className = "") {
  const input = h("input", { type: "file", hidden: true });
  input.onchange = () => input.files?.[0] && importFile(input.files[0]);
  return h(
    "span",
    "chooser",
    input,
    button(label, () => input.click(), className),
  );
}

/** @param {HTMLElement} main @param {AbortSignal} lifetime */
export function importView(main, lifetime) {
  const file = dropped;
  dropped = null;
  if (file) return fill(main, new ImportView(file, lifetime).element);

  const advice = h(
    "p",
    {},
    "CSV, TSV, JSON or Parquet. You will see how it is read before anything is stored.",
  );
  const target = empty("Drop a file here", advice, chooser("Choose a file", "primary"));
  target.prepend(icon("upload"));
  fill(
    main,
    h("div", "page", h("div", "heading", h("h1", {}, "Import")), h("div", "drop", target)),
  );
}
