// Asks for a token.
import { hasToken, setToken, tryToken } from "./api.js";
import { failure, fill, h } from "./dom.js";

/** @param {HTMLElement} main @param {() => void} onSignIn */
export function signInView(main, onSignIn) {
  const input = h("input", {
    type: "password",
    placeholder: "varve_…",
    autocomplete: "off",
    required: true,
  });
  const problem = h("div", {}, hasToken() && failure("The server no longer takes your token."));
  const form = h(
    "form",
    "card sign-in",
    h("h1", {}, "Sign in"),
    h("p", "muted", "“varve serve” prints a token when it first starts. To make another:"),
    h("code", {}, "varve token add me --access read,write"),
    h("label", {}, "Token", input),
    problem,
    h("button", "primary", "Open the explorer"),
    h("small", "muted", "It is kept until you close this tab, and is never in the address."),
  );

  form.onsubmit = async (event) => {
    event.preventDefault();
    const token = input.value.trim();
    try {
      await tryToken(token);
      setToken(token);
      onSignIn();
    } catch (error) {
      fill(problem, failure(error));
    }
  };
  setToken(null);
  fill(main, form);
  input.focus();
}
