const [WIDTH, ROW, TOP, ONE_X, DECADE] = [900, 34, 56, 520, 190];

const escaped = (text) => text.replaceAll('`', '').replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const xOf = (ratio) => Math.round(ONE_X + DECADE * Math.log10(ratio));

/** An SVG of the rows that compare speeds: a bar from 1 to each ratio, on a logarithmic scale, and its target. */
export function chartOf(allRows) {
  const rows = allRows.filter(({ target }) => target && 'atLeast' in target).sort((a, b) => b.ratio - a.ratio);
  const height = TOP + ROW * rows.length + 10;
  const axis = [1, 2, 10, 50].map(
    (ratio) =>
      `<path d="M${xOf(ratio)} ${TOP - 6}V${height - 10}" stroke="#ccc"/>` +
      `<text x="${xOf(ratio)}" y="${TOP - 10}" text-anchor="middle">${ratio}×</text>`,
  );
  const bars = rows.map(({ work, beside, ratio, target: { atLeast } }, index) => {
    const y = TOP + ROW * index;
    const [left, right] = [ONE_X, xOf(ratio)].sort((a, b) => a - b);
    const colour = ratio >= (atLeast ?? 1) ? '#2b6cb0' : '#dd8a2e';
    return (
      `<text x="10" y="${y + 13}">${escaped(work)}</text>` +
      `<text x="10" y="${y + 27}" font-size="11" fill="#666">beside ${escaped(beside)}</text>` +
      `<rect x="${left}" y="${y + 6}" width="${right - left}" height="18" fill="${colour}"/>` +
      (atLeast ? `<path d="M${xOf(atLeast)} ${y + 2}v26" stroke="#000" stroke-width="2"/>` : '') +
      `<text x="${ONE_X - 70}" y="${y + 20}" text-anchor="end">${Number(ratio.toPrecision(2))}×</text>`
    );
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    '<text x="10" y="22" font-weight="bold">Times as fast as the peer. A black mark is the target.</text>',
    ...axis,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
