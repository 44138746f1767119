// Checks a recorded history against what single ownership guarantees.

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return [...groups];
}

function repeatedRuns(calls, runs) {
  const unrun = new Set(calls.filter((call) => call.status === 503).map((call) => call.url));
  return groupBy(runs, (run) => run.url).flatMap(([url, { length }]) => [
    length > 1 && `${url} ran ${length} times`,
    unrun.has(url) && `${url} ran, but was answered 503`,
  ]);
}

function sharedGenerations(owners) {
  return groupBy(owners, ({ actor, generation }) => `generation ${generation} of ${actor}`).map(([name, list]) => {
    const workers = [...new Set(list.map((owner) => owner.worker))];
    return workers.length > 1 && `${name} has two owners: ${workers.join(', ')}`;
  });
}

/** Finds answers whose `field` is below that of one which came before they were sent. */
function stepsBack(answers, field) {
  return groupBy(answers, (call) => call.actor).flatMap(([, calls]) => {
    const finished = calls.toSorted((a, b) => a.answered - b.answered);
    let highest = -Infinity;
    let next = 0;
    return calls.toSorted((a, b) => a.sent - b.sent).map((call) => {
      while (finished[next].answered < call.sent) highest = Math.max(highest, finished[next++][field]);
      return call[field] < highest && `${call.url} got ${field} ${call[field]} after ${highest} had answered`;
    });
  });
}

/**
 * Returns what is wrong, a line each.
 *
 * calls: increments as clients saw them, {url, actor, sent, answered, status},
 *   with {worker, generation, count} if the status is 200. Each URL is unique.
 * runs: {url, actor, worker, generation}, as workers logged them.
 * claims: {actor, worker, generation}, for each record that the store accepted.
 */
export function checkHistory({ calls, runs, claims = [] }) {
  const answers = calls.filter((call) => call.status === 200);
  return [
    ...repeatedRuns(calls, runs),
    ...sharedGenerations([...answers, ...runs, ...claims]),
    ...stepsBack(answers, 'generation'),
    ...stepsBack(answers, 'count'),
    ...groupBy(answers, ({ actor, count }) => `${actor} counted to ${count}`)
      .map(([what, { length }]) => length > 1 && `${what} ${length} times`),
  ].filter(Boolean);
}
