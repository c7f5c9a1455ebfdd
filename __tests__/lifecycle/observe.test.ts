import { afterEach, expect, test } from '@jest/globals';
import { metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { createSession } from '../../src/index.js';
import { observe } from '../../src/lifecycle/observe.js';
import { echo, failWith, memoryStore, outcomeOf } from '../support/world.js';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

afterEach(() => {
  trace.disable();
  metrics.disable();
});

test('where nobody listens, the work is only called', () => {
  const work = Promise.resolve();
  expect(observe('turn', () => work)).toBe(work);
});

test('turns, commits and drains give spans and durations, with no text and no id', async () => {
  const exporter = new InMemorySpanExporter();
  const reader = new Reader();
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));

  const session = await createSession({ client: echo(), store: memoryStore(), sessionId: 'secret' });
  await session.run('secret');
  expect(await outcomeOf(session.turn(failWith('EBOOM')))).toBe('EBOOM');
  await session.closeAsync();

  const spans = exporter
    .getFinishedSpans()
    .map(({ name, status, attributes, events }) => ({ name, status, attributes, events }));
  expect(new Set(spans.map(({ name }) => name))).toEqual(new Set(['tansr.turn', 'tansr.commit', 'tansr.drain']));
  expect(spans.filter(({ name }) => name === 'tansr.turn')).toMatchObject([
    { status: { code: SpanStatusCode.UNSET }, attributes: { 'tansr.outcome': 'completed' } },
    { status: { code: SpanStatusCode.ERROR }, attributes: { 'tansr.outcome': 'failed' } },
  ]);
  const [{ descriptor, dataPoints }] = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
  expect(descriptor).toMatchObject({ name: 'tansr.operation.duration', unit: 's' });
  expect(dataPoints.reduce((sum, { value }) => sum + value.count, 0)).toBe(spans.length);
  expect(JSON.stringify([spans, dataPoints])).not.toContain('secret');
});
