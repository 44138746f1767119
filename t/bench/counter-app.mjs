// The RivetKit app that runs on Rivet's engine and on the npm package alike.

import { actor, setup } from 'rivetkit';

const counter = actor({
  options: { sleepTimeout: 3600000 },
  state: { count: 0 },
  createVars: () => ({ visits: 0 }),
  onSleep: (c) => console.log(`note ${c.key[0]} slept`),
  actions: {
    add: (c) => ++c.state.count,
    async addAndSave(c) {
      const count = ++c.state.count;
      await c.saveState({ immediate: true });
      return count;
    },
    /** Counts from 1 after each wake. */
    visit: (c) => ++c.vars.visits,
    sleep: (c) => c.sleep(),
  },
});

setup({ use: { counter } }).start();
