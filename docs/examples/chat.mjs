// A chat room. It is an ordinary RivetKit app, which also runs on Rivet's engine.

import { actor, setup } from 'rivetkit';
import { db } from 'rivetkit/db';

const room = actor({
  db: db({
    async onMigrate(database) {
      await database.execute('CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, text TEXT NOT NULL)');
    },
  }),

  actions: {
    /** @param {string} text */
    async say(c, text) {
      await c.db.execute('INSERT INTO messages (text) VALUES (?)', text);
      c.broadcast('message', text);
      console.log(`said: ${text}`);
    },

    /**
     * @param {number} ms
     * @param {string} text
     */
    async sayLater(c, ms, text) {
      await c.schedule.after(ms, 'say', text);
    },

    async history(c) {
      const rows = await c.db.execute('SELECT text FROM messages ORDER BY id');
      return rows.map((row) => row.text);
    },
  },
});

setup({ use: { room } }).start();
