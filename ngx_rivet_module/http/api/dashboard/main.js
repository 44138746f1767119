// Asks for a token if the API wants one, and keeps the page up to date.

import { onSubmit, setUpActions } from './actions.js';
import { ApiError, reason, session } from './api.js';
import { Trends, takeSample } from './history.js';
import { showOverview, showWarnings } from './overview.js';
import { byId, field, write } from './view.js';
import { setUpWorkers, showWorkers } from './workers.js';

let trends = new Trends();

/** @param {string} problem */
function askForToken(problem) {
  session.token = '';
  showWarnings([]);
  byId('main').hidden = byId('forget').hidden = true;
  byId('sign-in').hidden = false;
  write(byId('token-error'), problem);
  field('token').focus();
}

/** @param {import('./history.js').Sample} sample */
function showSample(sample) {
  const { status } = sample;
  if (!trends.continues(sample)) trends = new Trends();
  trends.add(sample);

  document.title = `${status.node} – Rivet gateway`;
  write(byId('node'), status.node);
  write(byId('updated'), `Updated ${new Date().toLocaleTimeString()}`);
  Object.assign(byId('main'), { hidden: false, className: '' });
  byId('forget').hidden = !session.token;
  showOverview(trends, status);
  showWorkers(trends, status);
}

/** Until the token is refused. */
async function follow() {
  for (;;) {
    try {
      showSample(await takeSample());
    } catch (error) {
      if (error instanceof ApiError && [401, 403].includes(error.status)) {
        askForToken(session.token ? `Refused: ${error.message}.` : '');
        return;
      }
      byId('main').className = 'stale';
      showWarnings([['bad', 'This page is out of date:', `${reason(error)}. It keeps trying.`]]);
    }
    byId('sign-in').hidden = true;

    // A long list of workers costs the gateway time, so it is asked for less often.
    await new Promise((resolve) => { setTimeout(resolve, Math.max(2000, trends.last?.status.workers.length ?? 0)); });
  }
}

/** Only one of these runs at a time. */
let following = follow();

onSubmit('sign-in', () => {
  const token = field('token').value.trim();
  field('token').value = '';
  if (/[^!-~]/.test(token)) askForToken('A token has only printable ASCII characters, and no spaces.');
  else {
    following = following.then(() => {
      session.token = token;
      return follow();
    });
  }
});

byId('forget').onclick = () => location.reload();
setUpWorkers();
setUpActions();
