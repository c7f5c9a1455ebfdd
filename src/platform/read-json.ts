/** The body as JSON, or why it is not. It rejects if the stream fails, and stops reading at `maxBytes`. */
export async function readJson(
  body: AsyncIterable<Uint8Array> | null,
  maxBytes: number,
): Promise<{ readonly value: unknown } | 'too-large' | 'not-json'> {
  const chunks: Uint8Array[] = [];
  let sizeBytes = 0;
  for await (const chunk of body ?? []) {
    sizeBytes += chunk.length;
    if (sizeBytes > maxBytes) return 'too-large';
    chunks.push(chunk);
  }
  if (sizeBytes === 0) return { value: undefined };
  try {
    return { value: JSON.parse(new TextDecoder().decode(Buffer.concat(chunks))) };
  } catch {
    return 'not-json';
  }
}
