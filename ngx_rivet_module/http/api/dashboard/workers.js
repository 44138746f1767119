// The tables of workers and of pools.

import { drain } from './actions.js';
import { byId, duration, element, field, number, percent, plot, sum, write } from './view.js';

/**
 * @typedef {import('./history.js').WorkerStatus & import('./history.js').Load & { condition: string }} WorkerRow
 * @typedef {{ title: string, key: (row: WorkerRow) => string | number, text?: (row: WorkerRow) => string,
 *   tone?: (row: WorkerRow) => string, numeric?: boolean, optional?: boolean }} Column
 */

const pageSize = 20;

/** Each condition's mark and tone, the most urgent first. @type {Record<string, string[]>} */
const conditions = {
  unreachable: ['✕', 'bad'], failing: ['▲', 'bad'], draining: ['◐', 'warn'], healthy: ['●', 'good'], dead: ['○', 'note'],
};
const urgency = Object.keys(conditions);
const collator = new Intl.Collator('en', { numeric: true });

/** @type {Column[]} */
const columns = [
  { title: 'Worker', key: (row) => row.id },
  {
    title: 'Health',
    key: (row) => urgency.indexOf(row.condition),
    text: ({ condition, state }) => `${conditions[condition][0]} ${condition}${state === 'ready' || state === condition ? '' : `, ${state}`}`,
    tone: (row) => conditions[row.condition][1],
  },
  { title: 'Pool', key: (row) => row.pool },
  { title: 'Version', key: (row) => row.version ?? '', optional: true },
  { title: 'Weight', key: (row) => row.weight ?? '', numeric: true, optional: true },
  { title: 'Capacity', key: (row) => row.capacity ?? '', numeric: true, optional: true },
  { title: 'Sockets', key: (row) => row.sockets, text: (row) => number(row.sockets), numeric: true },
  { title: 'Response', key: (row) => row.latency || 0, text: (row) => duration(row.latency), numeric: true },
  {
    title: 'Errors',
    key: (row) => row.errorRate / row.rate || 0,
    text: (row) => percent(row.errorRate / row.rate),
    tone: (row) => (row.errorRate > 0 ? 'bad' : ''),
    numeric: true,
  },
  { title: 'Req/s', key: (row) => row.rate || 0, text: (row) => number(row.rate), numeric: true },
];

const table = {
  /** @type {WorkerRow[]} */
  rows: [],
  /** Of the rows that are shown, by ID. @type {Map<string, HTMLElement>} */
  lines: new Map(),
  /** The columns for which some worker has something to say. */
  used: columns,
  order: columns[1],
  descending: false,
  page: 0,
};

/**
 * A long name wraps, as its end may be all that tells it from the next.
 * @param {string} name
 * @param {Node[]} more
 */
const heading = (name, ...more) => element('th', '', element('span', '', name), ...more);

/**
 * Its cells are the ID and address, the other columns, the plot and the button.
 * @param {string} id
 */
function createLine(id) {
  const button = element('button', '', 'Drain');
  button.ariaLabel = `Drain ${id}`;
  button.onclick = () => button.ariaDisabled === 'true' || drain(id);
  return element('tr', '', heading(id, element('span', 'note')), ...columns.map(() => element('td', '')), element('td', 'number', button));
}

/**
 * @param {HTMLElement} line
 * @param {WorkerRow} row
 */
function fillLine(line, row) {
  const cells = /** @type {HTMLElement[]} */ ([...line.children]);
  columns.forEach((column, i) => {
    if (i === 0) return;
    const text = String((column.text ?? column.key)(row));
    write(cells[i], text, `${column.numeric ? 'number' : ''} ${column.tone?.(row) ?? ''}`);
    Object.assign(cells[i], { title: text, hidden: !table.used.includes(column) });
  });
  write(cells[0].children[1], row.address);
  cells[columns.length].replaceChildren(plot(row.rates));
  cells[columns.length + 1].children[0].ariaDisabled = String(row.state !== 'ready');
}

/**
 * @param {WorkerRow} a
 * @param {WorkerRow} b
 */
function compareRows(a, b) {
  const [x, y] = [a, b].map(table.order.key);
  const order = typeof x === 'number' && typeof y === 'number' ? x - y : collator.compare(String(x), String(y));
  return (table.descending ? -order : order) || collator.compare(a.id, b.id);
}

function arrangeLines() {
  const words = field('filter').value.toLowerCase().split(/\s+/);
  const rows = table.rows.filter((row) => {
    const text = [row.id, row.pool, row.address, row.version, row.state, row.condition].join(' ').toLowerCase();
    return words.every((word) => text.includes(word));
  }).sort(compareRows);
  const lastPage = Math.max(Math.ceil(rows.length / pageSize) - 1, 0);
  table.page = Math.max(Math.min(table.page, lastPage), 0);

  const first = table.page * pageSize;
  table.lines = new Map(rows.slice(first, first + pageSize).map(({ id }) => [id, table.lines.get(id) ?? createLine(id)]));
  const lines = [...table.lines.values()];
  const { children } = byId('worker-rows');
  if (lines.length !== children.length || lines.some((line, i) => line !== children[i])) byId('worker-rows').replaceChildren(...lines);

  const none = table.rows.length > 0 ? 'No worker matches the filter.' : 'No worker has registered.';
  write(byId('shown'), rows.length === 0 ? none : `${number(first + 1)} to ${number(first + lines.length)} of ${number(rows.length)}`);
  for (const [id, end] of Object.entries({ previous: 0, next: lastPage })) {
    Object.assign(byId(id), { hidden: lastPage === 0, ariaDisabled: String(table.page === end) });
  }
}

function drawWorkers() {
  // A row must not move from under someone who is about to drain it.
  if (!document.querySelector('#worker-rows :is(button:hover, :focus-visible), dialog[open]')) arrangeLines();
  for (const row of table.rows) {
    const line = table.lines.get(row.id);
    if (line) fillLine(line, row);
  }
  columns.forEach((column, i) => Object.assign(byId('worker-columns').children[i], {
    hidden: !table.used.includes(column),
    ariaSort: column !== table.order ? null : table.descending ? 'descending' : 'ascending',
  }));
}

function drawPools() {
  /** @type {Map<string, WorkerRow[]>} */
  const pools = new Map();
  for (const row of table.rows.filter(({ state }) => state !== 'dead')) {
    if (!pools.get(row.pool)?.push(row)) pools.set(row.pool, [row]);
  }
  const summaries = [...pools].map(([name, rows]) => ({
    name,
    size: rows.length,
    usable: rows.filter(({ condition }) => condition === 'healthy').length,
    rate: sum(rows.map((row) => row.rate)),
    errorRate: sum(rows.map((row) => row.errorRate)),
  })).sort((a, b) => a.usable / a.size - b.usable / b.size || collator.compare(a.name, b.name));

  byId('pools').hidden = pools.size === 0;
  byId('pool-rows').replaceChildren(...summaries.slice(0, 100).map(({ name, size, usable, rate, errorRate }) => element(
    'tr',
    '',
    heading(name),
    element('td', `number ${usable === 0 ? 'bad' : usable < size ? 'warn' : ''}`, `${number(usable)} of ${number(size)}`),
    element('td', 'number', number(rate)),
    element('td', `number ${errorRate > 0 ? 'bad' : ''}`, percent(errorRate / rate)),
  )));
}

/**
 * @param {import('./history.js').Trends} trends
 * @param {import('./history.js').Status} status
 */
export function showWorkers(trends, { workers }) {
  table.rows = workers.map((worker) => ({
    ...worker,
    ...trends.load(worker),
    condition: worker.state === 'dead' || (worker.state === 'draining' && worker.health === 'healthy') ? worker.state : worker.health,
  }));
  table.used = columns.filter(({ optional, key }) => !optional || table.rows.some((row) => key(row) !== key(table.rows[0])));

  byId('census').replaceChildren(...urgency.flatMap((condition) => {
    const count = table.rows.filter((row) => row.condition === condition).length;
    const [mark, tone] = conditions[condition];
    return count > 0 ? [element('span', tone, `${mark} ${number(count)} ${condition}`), ' '] : [];
  }));
  drawWorkers();
  drawPools();
}

export function setUpWorkers() {
  /** @param {Partial<typeof table>} change */
  const redraw = (change) => {
    Object.assign(table, { page: 0 }, change);
    drawWorkers();
  };
  byId('worker-columns').append(...columns.map((column) => {
    const button = element('button', '', column.title);
    button.onclick = () => redraw({ order: column, descending: column === table.order ? !table.descending : Boolean(column.numeric) });
    return element('th', column.numeric ? 'number' : '', button);
  }), element('th', '', 'Trend'), element('td', ''));
  byId('filter').oninput = () => redraw({});
  byId('previous').onclick = () => redraw({ page: table.page - 1 });
  byId('next').onclick = () => redraw({ page: table.page + 1 });
}
