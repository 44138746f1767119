// Elements, numbers and plots. Text only ever becomes text nodes.

/** How many samples a plot spans. */
export const span = 60;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * Leaves unchanged text alone, so that it stays selected.
 * @param {Element} target
 * @param {string} text
 * @param {string} [className]
 */
export function write(target, text, className = target.className) {
  if (target.textContent !== text) target.textContent = text;
  target.className = className;
}

/** @param {number} n NaN if it is not known */
export function number(n) {
  if (Number.isNaN(n)) return '–';
  if (n > 0 && n < 0.1) return '<0.1';
  return n.toLocaleString('en', { maximumFractionDigits: n < 10 ? 1 : 0 });
}

/** @param {number} share */
export const percent = (share) => (Number.isNaN(share) ? '–' : `${number(100 * share)}%`);

/** @param {number} ms */
export function duration(ms) {
  if (Number.isNaN(ms)) return '–';
  if (ms >= 120000) return `${number(ms / 60000)} min`;
  return ms >= 1000 ? `${number(ms / 1000)} s` : `${number(ms)} ms`;
}

/**
 * @param {number} n
 * @param {string} one
 */
export const counted = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * A line from zero to the highest value, with the newest at the right.
 * @param {number[]} values
 */
export function plot(values) {
  const [svg, area, line] = ['svg', 'polygon', 'polyline']
    .map((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));
  const top = Math.max(...values) || 1;
  const points = values.map((value, i) => `${i},${1 - value / top}`).join(' ');
  const last = Math.max(values.length - 1, 1);
  svg.setAttribute('viewBox', `0 0 ${last} 1`);
  svg.setAttribute('preserveAspectRatio', 'none');
  svg.setAttribute('aria-hidden', 'true');
  area.setAttribute('points', `0,1 ${points} ${values.length - 1},1`);
  line.setAttribute('points', points);
  if (values.length > 1) svg.append(area, line);
  return svg;
}

/**
 * @param {string} question
 * @param {string} effect
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, effect, verb) {
  const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
  write(byId('question'), question);
  write(byId('effect'), effect);
  write(byId('yes'), verb);
  byId('yes').onclick = () => dialog.close('yes');
  byId('no').onclick = () => dialog.close();
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => { dialog.onclose = () => resolve(dialog.returnValue === 'yes'); });
}
