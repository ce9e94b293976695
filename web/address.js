// The view is the address's fragment, which anyone may have written. So it is only ever looked up or
// quoted, and a statement in it waits for the user to run it.

/** @typedef {Record<string, string | string[] | null>} Changes */

export function address() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @param {URLSearchParams} parameters @param {Changes} changes */
function changed(parameters, changes) {
  for (const [name, value] of Object.entries(changes)) {
    parameters.delete(name);
    for (const each of value === null ? [] : [value].flat()) parameters.append(name, each);
  }
  return `#${parameters}`;
}

/** Notes a change that the view has made itself. @param {Changes} changes */
export function remember(changes) {
  const fragment = changed(address(), changes);
  if (fragment !== location.hash) history.replaceState(null, "", fragment);
}

/** The address of another view, in the same zone. @param {Changes} view */
export function link(view) {
  return changed(new URLSearchParams(), { ...view, zone: address().get("zone") });
}
