// Run it, and press Ctrl-C while it is talking: the half-finished turn is saved before the process exits.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { createFileSessionStore, createSession } from '@tansr/sdk';
import { installShutdownHooks } from '@tansr/sdk/extensions';

const dir = mkdtempSync(join(tmpdir(), 'tansr-example-'));
const store = createFileSessionStore({ dir });
const client = {
  async *stream(_request, { signal }) {
    for (let count = 1; ; count += 1) {
      yield { t: 'text_delta', index: 0, text: `${count} ` };
      await setTimeout(200, undefined, { signal });
    }
  },
};
const session = await createSession({ store, client });

installShutdownHooks({
  sessions: [session],
  async onReceipt({ status }) {
    const { messages } = await store.get(session.sessionId);
    console.log(`\n${status}: ${messages.length} messages are stored`);
    rmSync(dir, { recursive: true });
  },
});

session.send('Count until I stop you.');
for await (const event of session.events) if (event.type === 'msg.text.delta') process.stdout.write(event.text);
