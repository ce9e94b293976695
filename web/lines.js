// From points to lines that break where readings are missing.

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {number} colour An index into the palette.
 * @property {number[]} times Ascending.
 * @property {number[]} values NaN where a reading is not a finite number.
 * @property {Set<number>} breaks The points that are not joined to the one before.
 * @property {number} step The usual time between readings; 0 if unknown.
 *
 * @typedef {{ count: number, points: [number, number][] }} Bucket
 *   Points in order of time that stand for `count` readings, with the first and the last.
 */

export const COLOURS = 12;

// Of steps that come at random, about one in 250 is this many times the upper quartile.
const GAP_STEPS = 4;

/** @param {Bucket[]} buckets @param {number} known */
function usualStep(buckets, known) {
  const steps = buckets
    .flatMap(({ count, points }, i) => [
      (points[points.length - 1][0] - points[0][0]) / (count - 1),
      i && points[0][0] - (buckets[i - 1].points.at(-1)?.[0] ?? 0),
    ])
    .filter((step) => step > 0)
    .sort((a, b) => a - b);
  if (steps.length < 8 && known) return known;
  return steps[Math.floor((steps.length - 1) * 0.75)] ?? 0;
}

/**
 * @param {string} label @param {number} colour @param {Bucket[]} buckets
 * @param {number} knownStep From an earlier view, for one that has too few readings to tell.
 * @returns {Line}
 */
export function makeLine(label, colour, buckets, knownStep = 0) {
  buckets.sort((a, b) => a.points[0][0] - b.points[0][0]);
  const step = usualStep(buckets, knownStep);
  /** @type {Line} */
  const line = { label, colour, times: [], values: [], breaks: new Set(), step };

  for (const { points } of buckets) {
    if (points[0][0] - (line.times.at(-1) ?? -Infinity) > GAP_STEPS * step)
      line.breaks.add(line.times.length);
    for (const [time, value] of points) {
      line.times.push(time);
      line.values.push(Number.isFinite(value) ? value : Number.NaN);
    }
  }
  return line;
}

/** Whether point `i` is joined to the one before. @param {Line} line @param {number} i */
export function isJoined(line, i) {
  return !line.breaks.has(i) && !Number.isNaN(line.values[i] + line.values[i - 1]);
}

/** The first point at or after `time`. @param {Line} line @param {number} time */
export function seek({ times }, time) {
  let low = 0;
  for (let high = times.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The point nearest to `time`, or -1 if that lies in a gap and none is within `reach`.
 * @param {Line} line @param {number} time @param {number} reach */
export function nearest(line, time, reach) {
  const after = seek(line, time);
  const distance = (/** @type {number} */ i) => Math.abs((line.times[i] ?? Infinity) - time);
  const i = distance(after - 1) < distance(after) ? after - 1 : after;
  return (isJoined(line, after) || distance(i) <= reach) && !Number.isNaN(line.values[i]) ? i : -1;
}

/** The least and greatest value of points `first` to before `end`; infinite if there is none.
 * @param {Line} line @param {number} first @param {number} end */
export function extent({ values }, first, end) {
  let [low, high] = [Infinity, -Infinity];
  for (let i = first; i < end; i++) {
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  return [low, high];
}
