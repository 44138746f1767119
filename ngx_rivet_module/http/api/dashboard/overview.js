// The tiles at the top, and the warnings above them.

import { total } from './history.js';
import { byId, counted, duration, element, number, percent, plot, sum, write } from './view.js';

/**
 * @typedef {import('./history.js').Trends} Trends
 * @typedef {import('./history.js').Status} Status
 * @typedef {[tone: string, headline: string, detail: string]} Warning
 */

/** Dollars a month for one request a second, at S3 Standard's list prices. */
const prices = { write: 12.96, read: 1.04 };

/** @param {number[]} values */
const latest = (values) => values.at(-1) ?? NaN;

/** @param {number} rate */
const perSecond = (rate) => (Number.isNaN(rate) ? '–' : `${number(rate)}/s`);

/**
 * @param {string} id
 * @param {string} figure
 * @param {string[]} notes
 */
function showTile(id, figure, notes, tone = '') {
  const [, main, note] = byId(id).children;
  write(main, figure, `figure ${tone}`);
  write(note, notes.filter(Boolean).join('\n'));
}

/**
 * @param {string} id
 * @param {Trends} trends
 * @param {number[]} values
 * @param {(value: number) => string} format
 */
function showPlot(id, trends, values, format) {
  const legend = values.length < 2 ? ['measuring…']
    : [`last ${duration(1000 * sum(trends.steps.map(({ seconds }) => seconds)))}`, `peak ${format(Math.max(...values))}`];
  byId(id).children[3].replaceChildren(plot(values), element('p', 'note', ...legend.map((text) => element('span', '', text))));
}

/**
 * @param {Trends} trends
 * @param {Status} status
 */
function showTraffic(trends, status) {
  const requests = trends.rates(/^pool_requests_total/);
  const failed = trends.rates(/^pool_errors_total/);
  const errors = trends.rates(/^(pool_errors|unavailable)_total/);
  const responses = trends.rates(/^pool_response_seconds_count/);
  const times = trends.rates(/^pool_response_seconds_sum/).map((seconds, i) => 1000 * seconds / responses[i]);
  const [hits, lookups] = [/^lookups_total.*hit/, /^lookups_total/].map((pattern) => latest(trends.rates(pattern)));
  const causes = [...trends.steps.at(-1)?.rises ?? []].filter(([series, n]) => n > 0 && series.startsWith('unavailable_total'))
    .map(([series]) => series.split('"')[1].replace('_', ' '));

  showTile('requests', perSecond(latest(requests)), [counted(sum(status.workers.map(({ sockets }) => sockets)), 'open socket')]);
  showPlot('requests', trends, requests, perSecond);

  showTile('errors', perSecond(latest(errors)), [
    latest(requests) > 0 ? `${percent(latest(failed) / latest(requests))} fail at a worker` : '',
    causes.length > 0 ? `503s: ${causes.join(', ')}` : 'No 503s from the gateway',
  ], latest(errors) > 0 ? 'bad' : '');
  showPlot('errors', trends, errors, perSecond);

  showTile('latency', duration(latest(times)), [lookups > 0 ? `${percent(hits / lookups)} of routes were known` : '']);
  showPlot('latency', trends, times.map((ms) => ms || 0), duration);
}

/**
 * Goes by the last step in which the gateway asked the store anything.
 * @param {Trends} trends
 * @param {Status} status
 * @returns {Warning[]}
 */
function showStore(trends, status) {
  const rates = trends.rates(/^store_requests_total/);
  const step = rates.findLastIndex((rate) => rate > 0);
  const [failed, denied] = [/"(failed|throttled|denied)"/, /"denied"/].map((pattern) => trends.rates(pattern)[step] / rates[step]);
  const down = step < 0 ? status.blind : failed === 1;
  const [word, tone] = down ? [denied === 1 ? 'Refusing' : 'Down', 'bad'] : failed > 0 ? ['Degraded', 'warn'] : ['Working', 'good'];

  showTile('store', word, [
    step < 0 ? '' : `${perSecond(latest(rates))}, ${percent(failed)} failing`,
    status.readonly ? 'This gateway is read-only' : '',
  ], tone);
  showPlot('store', trends, rates, perSecond);

  return !down ? [] : [['bad', denied === 1 ? 'The store refuses this gateway.' : 'The store is down.',
    'Known routes still work. New actors, lookups, drains and purges fail until it is back. nginx\'s error log has the reason.']];
}

/**
 * Requests that the store did not serve are not billed.
 * @param {Trends} trends
 */
function showBill({ whole: { seconds, rises } }) {
  const [writes, reads] = ['put|list', 'get']
    .map((operations) => total(rises, new RegExp(`operation="(${operations})",result="(?!failed|throttled)`)) / seconds);
  const dollars = prices.write * writes + prices.read * reads;
  if (seconds === 0) showTile('bill', '–', ['measuring…']);
  else {
    showTile('bill', `$${dollars < 10 ? dollars.toFixed(2) : number(dollars)}/month`, [
      `${perSecond(writes)} PUT and LIST, ${perSecond(reads)} GET`,
      `This gateway alone, at S3 Standard prices, going by the last ${duration(1000 * seconds)}`,
    ]);
  }
}

/**
 * @param {Trends} trends
 * @param {Status} status
 * @param {boolean} storeIsDown
 * @returns {Warning[]}
 */
function showLag({ whole: { rises } }, { logs, blind, ready, poll_age_ms: age }, storeIsDown) {
  const late = logs.filter(({ behind }) => behind > 0).sort((a, b) => b.behind - a.behind);
  const delay = 1000 * total(rises, /^broadcast_delay_seconds_sum/) / total(rises, /^broadcast_delay_seconds_count/);
  const [word, tone] = blind ? ['Blind', 'bad'] : late.length > 0 ? [`${counted(late.length, 'log')} behind`, 'warn']
    : storeIsDown || age > 20000 ? ['Polls overdue', 'warn'] : ['Caught up', 'good'];

  showTile('lag', word, [
    ready ? `Last full poll ${duration(age)} ago` : 'No full poll yet',
    `Following ${counted(logs.length, 'log')}`,
    Number.isNaN(delay) ? '' : `Events arrive in ${duration(delay)}`,
    ...late.slice(0, 3).map(({ name, behind }) => `${name}: ${counted(behind, 'batch', 'batches')}`),
  ], tone);

  return !blind ? [] : [['warn', 'The gateway is blind.', 'It may have missed purges, so it serves no cached response.']];
}

/**
 * A screen reader hears them only when they change.
 * @param {Warning[]} warnings
 */
export function showWarnings(warnings) {
  const banners = warnings.map(([tone, headline, detail]) => element(
    'p', `banner ${tone}`, element('strong', '', headline), element('span', '', ` ${detail}`),
  ));
  if (banners.map((banner) => banner.textContent).join('') !== byId('alerts').textContent) byId('alerts').replaceChildren(...banners);
}

/**
 * @param {Trends} trends
 * @param {Status} status
 */
export function showOverview(trends, status) {
  showTraffic(trends, status);
  showBill(trends);
  const outage = showStore(trends, status);
  showWarnings([...outage, ...showLag(trends, status, outage.length > 0)]);
}
