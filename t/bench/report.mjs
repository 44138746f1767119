import { median, percentile } from './measure.mjs';

export const missed = [];

const digits = (value) => (Math.abs(value) >= 1000 || value === 0 ? Math.round(value).toLocaleString('en') : value.toPrecision(3));

/** Prints one figure, and whether it meets its target: `atMost`, `under` or `atLeast`. */
export function figure(label, value, unit, { atMost, under, atLeast, note = '' } = {}) {
  const [target, met] = [
    atMost !== undefined && [`at most ${atMost}`, value <= atMost],
    under !== undefined && [`under ${under}`, value < under],
    atLeast !== undefined && [`at least ${atLeast}`, value >= atLeast],
  ].find(Boolean) ?? [];
  if (target && !met) missed.push(`${label}: ${digits(value)} ${unit}, target ${target}`);
  const verdict = target ? `${target}: ${met ? 'met' : 'MISSED'}` : '';
  console.log(`  ${label.padEnd(52)}${digits(value).padStart(9)} ${unit.padEnd(6)} ${note.padEnd(22)}${verdict}`.trimEnd());
}

function spread(label, values, unit, target) {
  const note = `(${digits(percentile(values, 25))} to ${digits(percentile(values, 75))})`;
  figure(label, median(values), unit, { ...target, note });
}

/** Prints each contender's median, with its quartiles. */
export function medians(samples, unit) {
  Object.entries(samples).forEach(([name, values]) => spread(name, values, unit));
}

/** Prints the median of two contenders' ratio within each round. */
export function ratio(samples, ours, theirs, target) {
  spread(`${ours} / ${theirs}`, samples[ours].map((value, round) => value / samples[theirs][round]), '×', target);
}

/** Prints the cost of one unit of a job at two sizes, from `{size: cost}`. It may double before it counts as growing. */
export function growth(label, costs, unit) {
  const [small, large] = Object.values(costs);
  for (const [size, cost] of Object.entries(costs)) figure(`${label}: ${size}`, cost, unit);
  figure(`${label}: large / small`, large / small, '×', { atMost: 2 });
}
