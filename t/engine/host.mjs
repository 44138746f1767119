// A counter that says that it is on the engine.

import { actor, setup } from 'rivetkit';

const counter = actor({
  state: { count: 0 },
  actions: {
    increment(context, amount) {
      context.state.count += amount;
      context.broadcast('changed', context.state.count);
      return context.state.count;
    },
  },
  onRequest: () => Response.json({ engine: true }),
});

setup({ use: { counter } }).start();
