// Numbers, sizes and ages, for people.

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const READING = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 6,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

/** @param {number} number */
export const whole = (number) => WHOLE.format(number);

/** @param {number} number */
export const short = (number) => (number < 10_000 ? whole(number) : SHORT.format(number));

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} value */
export function reading(value) {
  const size = Math.abs(value);
  return size >= 1e15 || (size && size < 1e-5) ? value.toExponential(3) : READING.format(value);
}

/** Labels for even steps, with as many digits as tell them apart. @param {number[]} values */
export function scaleLabels(values) {
  const top = Math.max(...values.map(Math.abs));
  const step = Math.abs(values[1] - values[0]) || top || 1;
  const digits = Math.ceil(Math.log10((top || 1) / step)) + 2;
  const format = new Intl.NumberFormat("en", {
    notation: top >= 1e15 || top < 1e-5 ? "scientific" : top >= 1e5 ? "compact" : "standard",
    maximumSignificantDigits: Math.min(Math.max(digits, 1), 17),
  });
  return values.map((value) => (value ? format.format(value) : "0"));
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 5);
  const amount = bytes / 1024 ** power;
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${unit}`;
}

/** @type {Record<string, number>} */
const UNIT_MS = {
  y: 31_536_000e3,
  mo: 2_678_400e3,
  w: 604_800e3,
  d: 86_400e3,
  h: 3600e3,
  m: 60e3,
  s: 1e3,
  ms: 1,
};

/** Milliseconds, from text such as "1h30m". @param {string} text */
export function parseDuration(text) {
  const parts = [...text.matchAll(/([\d.]+)(ms|mo|[ywdhms])/g)];
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit], 0);
}

/** @param {number} ms */
export function duration(ms) {
  const unit = ["y", "d", "h", "m", "s"].find((each) => ms >= UNIT_MS[each]) ?? "ms";
  const amount = ms / UNIT_MS[unit];
  return `${Number(amount.toPrecision(amount < 100 ? 2 : 3))} ${unit === "m" ? "min" : unit}`;
}

/** @param {number} ms */
export function age(ms) {
  if (Math.abs(ms) < 2000) return "just now";
  return ms > 0 ? `${duration(ms)} ago` : `${duration(-ms)} ahead`;
}
