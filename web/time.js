// Times are milliseconds since 1970, with a fraction. They are shown in the zone of the address.
import { address } from "./address.js";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const MONTH = 30.4375 * DAY;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export const EARLIEST = Date.parse("0100-01-01T00:00:00Z");
export const LATEST = Date.parse("9900-01-01T00:00:00Z");

const STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14].map((n) => n * DAY),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 12_000].map((n) => n * MONTH),
];

/** The least round duration of at least so many milliseconds. @param {number} ms */
export function roundStep(ms) {
  return STEPS.find((step) => step >= ms) ?? STEPS[STEPS.length - 1];
}

/** @param {string | undefined} timeZone */
function makeClock(timeZone) {
  return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
}

export const HOME_ZONE = makeClock(undefined).resolvedOptions().timeZone;
let clock = makeClock(undefined);
let zoneName = HOME_ZONE;

export function zone() {
  return zoneName;
}

/** Takes up the zone of the address, or else the browser's. */
export function adoptZone() {
  zoneName = address().get("zone") ?? HOME_ZONE;
  try {
    clock = makeClock(zoneName);
  } catch {
    zoneName = HOME_ZONE;
    clock = makeClock(undefined);
  }
}

/** @param {number} time */
function offset(time) {
  const [, sign, hours, minutes, seconds] =
    clock.format(time).match(/GMT([+-])(\d+):(\d+)(?::(\d+))?/) ?? [];
  if (!sign) return 0;
  return (sign === "-" ? -1 : 1) * (+hours * HOUR + +minutes * MINUTE + +(seconds ?? 0) * SECOND);
}

/** The times at which the zone's clocks show `wall`: none, one or two. @param {number} wall */
function instants(wall) {
  const offsets = new Set([offset(wall - DAY), offset(wall + DAY)]);
  return [...offsets].map((each) => wall - each).filter((time) => time + offset(time) === wall);
}

/** @param {number} wall */
function fromWall(wall) {
  return instants(wall)[0] ?? wall - offset(wall - DAY);
}

/** In UTC, to the microsecond. @param {number} time */
export function iso(time) {
  const ms = Math.floor(time);
  const us = Math.min(Math.round((time - ms) * 1000), 999);
  return new Date(ms).toISOString().replace("Z", `${us ? String(us).padStart(3, "0") : ""}Z`);
}

/** As "2024-06-01 14:30:00", with any fraction. @param {number} time */
export function stamp(time) {
  return iso(time + offset(time))
    .replace("T", " ")
    .replace(/\.?0*Z/, "");
}

/** ISO 8601, in the zone unless it has an offset. NaN for other text. @param {string} text */
export function parseTime(text) {
  const parts = text.match(
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)?(Z|[+-]\d\d(?::\d\d)?)?)?$/,
  );
  if (!parts) return Number.NaN;
  const [, date, minute = "00:00", second = ":00", fraction = "0", given] = parts;
  const time = Date.parse(
    `${date}T${minute}${second}${given?.length === 3 ? `${given}:00` : (given ?? "Z")}`,
  );
  return (given || Number.isNaN(time) ? time : fromWall(time)) + Number(fraction) * SECOND;
}

/** For a table's times, which are UTC if they have no zone. @param {string | null | undefined} text */
export function parseUtc(text) {
  return parseTime(text?.replace(/Z?$/, "Z") ?? "");
}

/** Round times on the zone's clocks. @param {number} from @param {number} to @param {number} most */
export function ticks(from, to, most) {
  const step = roundStep(Math.max((to - from) / most, 1));
  const offsets = [offset(from), offset(to)];
  const [first, last] = [from + Math.min(...offsets), to + Math.max(...offsets)];
  const walls = [];

  if (step >= MONTH) {
    const months = Math.round(step / MONTH);
    const start = Math.floor((new Date(first).getUTCFullYear() * 12) / months) * months;
    const wall = (/** @type {number} */ month) => new Date(0).setUTCFullYear(0, month);
    for (let month = start; wall(month) <= last; month += months) walls.push(wall(month));
  } else if (step < MINUTE) {
    // The same in every zone, and an hour's change of the clocks would be very many.
    const start = Math.ceil(from / step) * step;
    return Array.from({ length: Math.floor((to - start) / step) + 1 }, (_, i) => start + i * step);
  } else {
    const monday = step > 2 * DAY ? 4 * DAY : 0;
    for (let wall = Math.ceil((first - monday) / step) * step + monday; wall <= last; wall += step)
      walls.push(wall);
  }
  return walls
    .flatMap((wall) => (step < DAY ? instants(wall) : fromWall(wall)))
    .filter((time) => time >= from && time <= to)
    .sort((a, b) => a - b);
}

/** Each has a second line where the day or year changes. @param {number[]} times */
export function tickLabels(times) {
  const step = times[1] - times[0] || MINUTE;
  let before = "";
  return times.map((time) => {
    const text = iso(time + offset(time));
    const [year, month] = [text.slice(0, 4), MONTHS[Number(text.slice(5, 7)) - 1]];
    const day = `${Number(text.slice(8, 10))} ${month}`;
    let [fine, coarse] = [text.slice(11, step < SECOND ? 23 : step < MINUTE ? 19 : 16), day];
    if (step > 300 * DAY) [fine, coarse] = [year, ""];
    else if (step > 20 * DAY) [fine, coarse] = [month, year];
    else if (step > 20 * HOUR) [fine, coarse] = [day, year];
    const label = coarse === before ? fine : `${fine}\n${coarse}`;
    before = coarse;
    return label;
  });
}
