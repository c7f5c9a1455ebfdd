import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach } from '@jest/globals';
import { extract } from 'tar-stream';
import { createHosts } from '../../src/extensions/index.js';
import { temporaryDirectory, testKey } from '../support/basics.js';

const handles = [];
afterEach(() => Promise.all(handles.splice(0).map((hosts) => hosts.shutdown({ force: true }))));

/** A handle that is shut down after the test. The same `directory` again is another replica, or a restart. */
export function handle(options = {}) {
  const place = options.store ? {} : { directory: join(temporaryDirectory(), 'data'), key: testKey() };
  const hosts = createHosts({ ...place, authorize: () => true, ...options });
  handles.push(hosts);
  return hosts;
}

/** The `transcript.md` of the end user's only session. */
export async function transcriptOf(hosts, endUserId) {
  const files = (await hosts.archive.exportArchive({ endUserId })).pipe(extract());
  let transcript;
  for await (const file of files) {
    const content = await text(file);
    if (file.header.name.endsWith('transcript.md')) transcript = content;
  }
  return transcript;
}
