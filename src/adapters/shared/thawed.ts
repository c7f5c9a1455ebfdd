/**
 * A copy that the app may change: what comes from a history is frozen. Bytes and URLs are left as they are, since the
 * converters make them anew, and `structuredClone` cannot copy a URL.
 */
export function thawed<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(thawed) as Value;
  if (Object.prototype.toString.call(value) !== '[object Object]') return value;
  return Object.fromEntries(Object.entries(value as object).map(([name, field]) => [name, thawed(field)])) as Value;
}
