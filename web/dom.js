// Makes elements. Strings only ever become text, and the server's policy forbids any other way.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

const ICONS = {
  left: "M14 6l-6 6 6 6",
  right: "M10 6l6 6-6 6",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  theme: "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18v18M12 8h4M12 12h5.5M12 16h4",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  upload: "M12 15V4M7 9l5-5 5 5M4 15v5h16v-5",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const space = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(space, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(space, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

/** @param {string} label @param {() => void} action */
export function button(label, action, className = "") {
  return h("button", { type: "button", className, onclick: () => action() }, label);
}

/** @param {keyof typeof ICONS} name @param {string} label @param {() => void} action */
export function iconButton(name, label, action) {
  const element = button("", action, "icon");
  element.append(icon(name));
  return Object.assign(element, { title: label, ariaLabel: label });
}

/** @param {string} label @param {boolean} isOn @param {(isOn: boolean) => void} change */
export function toggle(label, isOn, change, className = "") {
  const element = button(
    label,
    () => {
      element.ariaPressed = String(element.ariaPressed !== "true");
      change(element.ariaPressed === "true");
    },
    className,
  );
  element.ariaPressed = String(isOn);
  return element;
}

/**
 * @param {string} label
 * @param {string[][]} choices Each is a value and, if it differs, its text.
 * @param {string} value
 * @param {(value: string) => void} change
 */
export function select(label, choices, value, change) {
  const options = choices.map(([value, text]) => h("option", { value }, text ?? value));
  const element = h("select", { ariaLabel: label }, ...options);
  element.value = value;
  element.onchange = () => change(element.value);
  return element;
}

/** @param {string} label @param {(text: string) => void} change */
export function searchBox(label, change, value = "") {
  const box = h("input", { type: "search", placeholder: label, ariaLabel: label, value });
  box.oninput = () => change(box.value);
  return box;
}

/** Says why a place is empty, and what to do. @param {string} title @param {Child[]} advice */
export function empty(title, ...advice) {
  return h("div", "empty", h("h2", {}, title), ...advice);
}

/** @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error @param {() => void} [retry] */
export function failure(error, retry) {
  return h(
    "div",
    { className: "notice bad", role: "alert" },
    h("p", {}, error instanceof Error ? error.message : String(error)),
    retry && button("Try again", retry),
  );
}

/** For work that makes its last run pointless: each call aborts the signal that the last gave.
 * @param {AbortSignal} lifetime */
export function newestOnly(lifetime) {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return AbortSignal.any([lifetime, controller.signal]);
  };
}

/** @param {number} ms @param {AbortSignal} signal */
export async function pause(ms, signal) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  signal.throwIfAborted();
}
