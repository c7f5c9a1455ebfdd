// oxlint-disable-next-line import/no-unassigned-import -- It moves `media` to PostgreSQL.
import '../support/media-on-postgres.js';
import { entriesSuite } from '../support/entries-suite.js';
import { media } from '../support/media.js';

entriesSuite(
  () => ({}),
  async (app) => {
    const { lines, blobs } = await media.contents(app.root);
    // A delete keeps the history and the archive, whose rows are not the cache's.
    const cached = lines.filter(({ key }) => blobs.some((blob) => String(blob.key) === String(key)));
    return [...cached, ...blobs].map(({ name = '', bytes }) => `${name} ${bytes.toString('latin1')}`);
  },
);
