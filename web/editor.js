// A text area for SQL. Its text is clear, and a coloured copy lies beneath it.
import { completer, tokens } from "./completion.js";
import { fill, h } from "./dom.js";

const MOST_COLOURED = 50_000;

export class Editor {
  input = h("textarea", {
    ariaLabel: "SQL",
    ariaAutoComplete: "list",
    placeholder: "SELECT * FROM …",
    spellcheck: false,
    autocapitalize: "off",
  });
  copy = h("pre", { ariaHidden: "true" });
  menu = h("ul", {
    className: "menu",
    id: "suggestions",
    role: "listbox",
    ariaLabel: "Suggestions",
    hidden: true,
  });
  element = h("div", "editor", h("div", "sheet", h("div", {}, this.copy, this.input)), this.menu);
  /** @type {import("./completion.js").Suggestion[]} */
  suggestions = [];
  chosen = 0;
  wordStart = 0;
  asked = 0;

  /** @param {string} text @param {() => void} run @param {AbortSignal} lifetime */
  constructor(text, run, lifetime) {
    this.complete = completer(lifetime);
    this.run = run;
    this.input.value = text;
    this.input.setAttribute("aria-controls", this.menu.id);
    this.input.onkeydown = (event) => this.press(event);
    this.input.onblur = this.input.onclick = () => this.closeMenu();
    this.input.oninput = (event) => {
      this.paint();
      const typed = event instanceof InputEvent ? event.data : null;
      if (typed?.length === 1 && /[\p{L}\d_.]/u.test(typed)) this.suggest();
      else this.closeMenu();
    };
    this.paint();
  }

  /** @param {number} fault The place of a token to underline. */
  paint(fault = -1) {
    const text = this.input.value;
    const pieces = text.length > MOST_COLOURED ? [] : tokens(text);
    const faulty =
      fault < 0
        ? null
        : (pieces.find((each) => each.end > fault && each.text.trim()) ??
          pieces.findLast((each) => each.text.trim()));
    const nodes = pieces.map((token) =>
      token === faulty
        ? h("mark", {}, token.text)
        : token.kind
          ? h("span", token.kind, token.text)
          : token.text,
    );
    fill(this.copy, ...(pieces.length ? nodes : [text]), "\n");
  }

  /** Both count from 1, and the column is in characters. @param {number} line @param {number} column */
  showFault(line, column) {
    const lines = this.input.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    const place = start + [...(lines[line - 1] ?? "")].slice(0, column - 1).join("").length;
    this.paint(place);
    this.input.setSelectionRange(place, place);
    this.input.focus();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { key } = event;
    const hasCommand = event.ctrlKey || event.metaKey;
    const isOpen = !this.menu.hidden;

    if (key === "Enter" && hasCommand) {
      this.closeMenu();
      this.run();
    } else if (key === " " && event.ctrlKey) this.suggest();
    else if (isOpen && (key === "ArrowDown" || key === "ArrowUp"))
      this.highlight(this.chosen + (key === "ArrowDown" ? 1 : this.suggestions.length - 1));
    else if (isOpen && (key === "Tab" || key === "Enter")) this.accept(this.chosen);
    else if (isOpen && key === "Escape") this.closeMenu();
    else {
      if (/^(Arrow|Home|End|Page)/.test(key)) this.closeMenu();
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  closeMenu() {
    this.asked++;
    this.menu.hidden = true;
    this.input.removeAttribute("aria-activedescendant");
  }

  async suggest() {
    const { value, selectionStart: caret } = this.input;
    const asked = ++this.asked;
    const kind = value.length > MOST_COLOURED ? "" : tokens(value.slice(0, caret)).at(-1)?.kind;
    if (["string", "quoted", "comment", "number"].includes(kind ?? "")) return this.closeMenu();

    const { start, suggestions } = await this.complete(value, caret);
    if (asked !== this.asked) return;

    // After a whole word, Enter must still begin a line.
    const typed = value.slice(start, caret).toLowerCase();
    if (!suggestions.length || suggestions.some(({ text }) => text.toLowerCase() === typed))
      return this.closeMenu();

    this.suggestions = suggestions;
    this.wordStart = start;
    const items = suggestions.map(({ text, kind }, i) => {
      const item = h(
        "li",
        { role: "option", id: `suggestion-${i}` },
        h("span", {}, text),
        h("small", {}, kind),
      );
      item.onmousedown = (event) => {
        event.preventDefault();
        this.accept(i);
      };
      return item;
    });
    fill(this.menu, ...items);
    this.menu.hidden = false;
    this.highlight(0);
    this.placeMenu(start);
  }

  /** @param {number} place In the text. */
  placeMenu(place) {
    const walker = document.createTreeWalker(this.copy, NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    for (let left = place, node = walker.nextNode(); node; node = walker.nextNode()) {
      const length = node.textContent?.length ?? 0;
      if (left < length) {
        range.setStart(node, left);
        range.setEnd(node, left + 1);
        break;
      }
      left -= length;
    }
    const [word, box] = [range.getBoundingClientRect(), this.element.getBoundingClientRect()];
    this.menu.style.left = `${Math.max(Math.min(word.left - box.left - 12, box.width - this.menu.offsetWidth), 0)}px`;
    this.menu.style.top = `${word.bottom - box.top + 4}px`;
  }

  /** @param {number} index */
  highlight(index) {
    this.chosen = index % this.suggestions.length;
    [...this.menu.children].forEach((item, i) => {
      item.ariaSelected = String(i === this.chosen);
    });
    this.input.setAttribute("aria-activedescendant", `suggestion-${this.chosen}`);
  }

  /** @param {number} index */
  accept(index) {
    this.input.setSelectionRange(this.wordStart, this.input.selectionEnd);

    // Unlike setRangeText, this can be undone.
    document.execCommand("insertText", false, this.suggestions[index].insert);
    this.closeMenu();
  }
}
