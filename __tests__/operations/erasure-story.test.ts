import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { filesBelow, temporaryDirectory } from '../support/basics.js';
import { testErasureStory } from '../support/erasure-story.js';

const root = temporaryDirectory();
const copy = (from, to) => execFileSync('cp', ['-a', join(root, from), join(root, to)]);

testErasureStory({
  place: (name) => ({ directory: join(root, name) }),
  bytesOf: (name) =>
    Buffer.concat([...filesBelow(join(root, name))].flatMap(([path, bytes]) => [Buffer.from(path), bytes])),
  dump(name) {
    copy(name, 'dump');
    return () => copy('dump', 'restored');
  },
});
