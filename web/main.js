// The frame of the explorer, which shows the view that the address names. A view gets a signal that
// ends its requests and listeners. The event "restyle" tells it of a new theme or zone.
import { address, link, remember } from "./address.js";
import { hasToken, needsToken } from "./api.js";
import { failure, fill, h, iconButton, newestOnly, select } from "./dom.js";
import { adoptZone, HOME_ZONE, zone } from "./time.js";
import { importFile, importView } from "./view-import.js";
import { signInView } from "./view-sign-in.js";
import { sqlView } from "./view-sql.js";
import { tableView } from "./view-table.js";
import { tablesView } from "./view-tables.js";

const THEME = "varve.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const beginView = newestOnly(new AbortController().signal);
const header = h("header", "top");
const main = h("main");

function applyTheme() {
  const theme = localStorage.getItem(THEME) ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event("restyle"));
}

function switchTheme() {
  const wantsDark = document.documentElement.dataset.theme !== "dark";
  if (wantsDark === prefersDark.matches) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, wantsDark ? "dark" : "light");
  applyTheme();
}

function zonePicker() {
  const zones = new Set([HOME_ZONE, "UTC", zone(), ...Intl.supportedValuesOf("timeZone")]);
  return select(
    "Time zone",
    [...zones].map((each) => [each]),
    zone(),
    (chosen) => {
      remember({ zone: chosen });
      adoptZone();
      for (const each of document.querySelectorAll("a")) {
        const view = new URLSearchParams(each.hash.slice(1));
        view.set("zone", chosen);
        each.hash = String(view);
      }
      dispatchEvent(new Event("restyle"));
    },
  );
}

/** @param {string | null} current The view; null while signing in. */
function showHeader(current) {
  const links = ["Tables", "SQL", "Import"].map((label) => {
    const view = label.toLowerCase();
    const href = link({ view: view === "tables" ? null : view });
    return h("a", { href, ariaCurrent: view === current ? "page" : null }, label);
  });
  const signOut = () => {
    sessionStorage.clear();
    signIn();
  };
  fill(
    header,
    h(
      "a",
      { className: "brand", href: link({}), ariaLabel: "Varve" },
      h("img", { src: "web/icon.svg", alt: "" }),
      h("span", {}, "Varve"),
    ),
    h("nav", { ariaLabel: "Main" }, ...(current ? links : [])),
    current && zonePicker(),
    iconButton("theme", "Switch between light and dark", switchTheme),
    current && hasToken() && iconButton("leave", "Sign out", signOut),
  );
}

function signIn() {
  beginView();
  showHeader(null);
  signInView(main, show);
}

async function show() {
  const lifetime = beginView();
  const asked = address().get("view");
  const table = address().get("table");
  const view = asked === "sql" || asked === "import" ? asked : "tables";
  const views = { sql: sqlView, import: importView, tables: table ? tableView : tablesView };

  adoptZone();
  document.title = `${table ?? { sql: "SQL", import: "Import", tables: "Tables" }[view]} · Varve`;
  showHeader(view);
  fill(main);
  main.ariaBusy = "true";
  try {
    if (!hasToken() && (await needsToken(lifetime))) signIn();
    else await views[view](main, lifetime);
  } catch (error) {
    if (!lifetime.aborted) fill(main, h("div", "page", failure(error, show)));
  }
  main.ariaBusy = "false";
}

addEventListener("hashchange", show);
addEventListener("tokenrefused", signIn);
prefersDark.addEventListener("change", applyTheme);

addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  const isTyping =
    event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  const file = event.dataTransfer?.files[0];
  document.body.classList.remove("dragging");
  if (!file) return;
  event.preventDefault();
  importFile(file);
});

applyTheme();
document.body.append(header, main);
show();
