/** The wait that a `Retry-After` header asks for, in seconds or as a date. */
export function retryAfterMs(header: string | null | undefined): number | undefined {
  const delayMs = /^\d+(\.\d+)?$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return Number.isNaN(delayMs) ? undefined : Math.max(0, delayMs);
}
