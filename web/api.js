// Talks to the server. The token is kept for the tab, and is sent only in a header.

/**
 * @typedef {{ name: string, type: string, doc?: string }} Column
 * @typedef {object} Info
 * @property {string} name
 * @property {number} rows
 * @property {number} bytes
 * @property {number} files
 * @property {string} updated
 * @property {string | null} [oldest_time]
 * @property {string | null} [newest_time]
 * @property {Column[]} schema
 * @property {{ time_column: string | null, series_key: string[], late_after: string,
 *   rollups: string[] } & Record<string, unknown> | null} contract
 * @property {{ age_seconds: number | null, series: number | null,
 *   quiet_series: number | null } | null} [freshness]
 * @property {{ source?: string, bucket: string, refreshed: string | null } | null} [rollup]
 *
 * @typedef {{ columns: string[], rows: string[][], isCut: boolean, changed: string | null }} Result
 *   Each value is JSON text.
 */

const TOKEN = "varve.token";

/** How the server tells of a failure once it has sent rows. */
const LATE_FAILURE = '"error: ';

export class Refusal extends Error {
  /** @param {number} status @param {string} body */
  constructor(status, body) {
    /** @type {{ error?: string, line?: number, column?: number }} */
    let reply = {};
    try {
      reply = JSON.parse(body) ?? {};
    } catch {
      // A proxy's answer.
    }
    super(reply.error ?? `The server answered with status ${status}.`);
    this.status = status;
    this.line = reply.line;
    this.column = reply.column;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/** @returns {Record<string, string>} */
function credentials(token = sessionStorage.getItem(TOKEN)) {
  return token === null ? {} : { Authorization: `Bearer ${token}` };
}

/** @param {number} status @param {string} body */
function refusal(status, body) {
  if (status === 401) dispatchEvent(new Event("tokenrefused"));
  return new Refusal(status, body);
}

function unreachable() {
  return new Error("The server cannot be reached. Is “varve serve” running?");
}

/** @param {string} path @param {RequestInit} options */
async function send(path, options) {
  const headers = { ...credentials(), ...options.headers };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    options.signal?.throwIfAborted();
    throw unreachable();
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

/** A server with --no-auth needs none. @param {AbortSignal} signal */
export async function needsToken(signal) {
  const response = await fetch("api", { signal }).catch(() => {
    throw unreachable();
  });
  return response.status === 401;
}

/** Fails unless the server takes this token. @param {string} token */
export async function tryToken(token) {
  if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token.");
  const response = await fetch("api", { headers: credentials(token) }).catch(() => {
    throw unreachable();
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
}

/** @param {string} table */
function tablePath(table, part = "") {
  return `api/tables/${encodeURIComponent(table)}${part}`;
}

/** @param {string} table @param {"" | "/history" | "/bindings"} part @param {AbortSignal} signal */
export async function tableFacts(table, part, signal) {
  return (await send(tablePath(table, part), { signal })).json();
}

/** @param {string} table @param {AbortSignal} signal @returns {Promise<Info>} */
export function tableInfo(table, signal) {
  return tableFacts(table, "", signal);
}

/** @param {string} sql @param {string} type @param {AbortSignal} signal */
export function sendSql(sql, type, signal, mayWrite = false) {
  const path = mayWrite ? "api/sql" : "api/sql?read-only";
  return send(path, { method: "POST", body: sql, headers: { Accept: type }, signal });
}

/** For the page's own queries. @param {string} sql @param {AbortSignal} signal
 * @returns {Promise<Record<string, any>[]>} */
export async function query(sql, signal) {
  return (await sendSql(sql, "application/json", signal)).json();
}

/** The names and values of one object, in turn, as text. JSON.parse would round long numbers, lose
 * a repeated name, and move names that are numbers to the front. @param {string} line */
function members(line) {
  const parts = [];
  let depth = 0;
  let start = 1;
  for (const { 0: token, index } of line.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}:,]/g)) {
    if (token === "{" || token === "[") depth++;
    if (depth === 1 && (token === ":" || token === "," || token === "}")) {
      parts.push(line.slice(start, index).trim());
      start = index + 1;
    }
    if (token === "}" || token === "]") depth--;
  }
  return parts;
}

/** Runs the user's statement, and stops reading after `most` rows.
 * @param {string} sql @param {number} most @param {AbortSignal} signal @returns {Promise<Result>} */
export async function runStatement(sql, most, signal) {
  const response = await sendSql(sql, "application/jsonl", signal, true);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  const changed = response.headers.get("Varve-Rows-Changed");
  /** @type {Result} */
  const result = { columns: [], rows: [], isCut: false, changed };

  for (let rest = ""; reader && !result.isCut; ) {
    const { value, done } = await reader.read().catch(() => {
      signal.throwIfAborted();
      throw new Error("The result broke off after its first rows.");
    });
    if (done) break;
    const lines = (rest + value).split("\n");
    const late = lines.findIndex((line) => line.startsWith(LATE_FAILURE));
    if (late >= 0) throw new Error(lines.slice(late).join("\n").slice(LATE_FAILURE.length).trim());
    rest = lines.pop() ?? "";
    result.isCut = result.rows.length + lines.length > most;
    for (const parts of lines.slice(0, most - result.rows.length).map(members)) {
      if (!result.rows.length)
        result.columns = parts.filter((_, i) => i % 2 === 0).map((name) => JSON.parse(name));
      result.rows.push(parts.filter((_, i) => i % 2 === 1));
    }
  }
  await reader?.cancel();
  return result;
}

/**
 * Sends a file's rows. fetch cannot tell how far it has got.
 * @param {string} table
 * @param {URLSearchParams} options
 * @param {Blob} file
 * @param {Record<string, string>} headers
 * @param {(share: number) => void} progress
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export function sendRows(table, options, file, headers, progress, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("POST", tablePath(table, `/rows?${options}`));
    for (const [name, value] of Object.entries({ ...credentials(), ...headers }))
      request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => progress(event.loaded / (event.total || 1));
    request.onload = () => {
      if (request.status === 200) resolve(JSON.parse(request.responseText));
      else reject(refusal(request.status, request.responseText));
    };
    request.onerror = () =>
      reject(new Error("The upload broke off. Is the file larger than the server's --max-body?"));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
