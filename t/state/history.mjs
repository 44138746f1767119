// Checks what workers were told against what was kept, and builds modules that must fail that check.

import { mutant } from '../lib/index.mjs';

export const withoutFence = () => mutant('state/write.c', 't->op->if_match = t->old.etag;', '');

/** A build that takes an unsure write for done whenever the C expression `done` holds. */
export const withReadBack = (done) => mutant('state/write.c', 'found && ngx_rivet_text_equal(&op->body, &t->body)', done);

/**
 * Returns what is wrong, a line each.
 *
 * saves: {actor, generation, item, alarm, sent}, with {status, answered} if an answer came. Each item is unique.
 * takeovers: {actor, generation, sent, answered, items}. Each actor's last one came after all else.
 */
export function checkHistory({ saves, takeovers }) {
  return saves.flatMap(({ actor, generation, item, alarm, sent, status, answered }) => {
    const views = takeovers.filter((takeover) => takeover.actor === actor);
    const newer = views.filter((view) => view.generation > generation);
    const kept = views.at(-1).items;
    const landed = status === 200 || kept.includes(item);
    return [
      status === 200 && views.some((view) => view.sent > answered && view.generation >= generation && !view.items.includes(item))
        && `lost: ${item} of ${actor} was acknowledged`,
      landed && newer.some((view) => view.answered < sent || !view.items.includes(item))
        && `old owner: ${item} of ${actor} landed after generation ${generation} had ended`,
      status === 412 && `stale: ${item} of ${actor} was refused, though its owner gave up no save`,
      landed && alarm && !kept.some((other) => other.startsWith(`rang ${alarm} `)) && `silent: alarm ${alarm} of ${actor}`,
      kept.indexOf(item) !== kept.lastIndexOf(item) && `twice: ${item} of ${actor}`,
    ];
  }).filter(Boolean);
}
