import { randomBytes } from 'node:crypto';

export const SCHEMA_VERSION: number = 2;

/** The SQLSTATE with which a write that fails the fence is refused. */
export const LEASE_LOST_STATE: string = 'TL001';

/** What every write function takes first, and how it hands them to `journal_claim`. */
const CLAIM = '_key uuid, _holder uuid, _fence bigint, _write bigint, _lease_ms integer';
const CLAIMED = '_key, _holder, _fence, _write, _lease_ms';

/** Lines travel as one binary value, cut up here: `pg` would send an array of them as hexadecimal text. */
const LINES = '_first bigint, _bytes bytea, _starts integer[], _lengths integer[]';
const LINED = '_first, _bytes, _starts, _lengths';

/** The last line's time. A replica of the version before, which has sessions open during the migration, sends none. */
const AT = '_at_ms float8 DEFAULT NULL';
const AT_TIME = 'coalesce(to_timestamp(_at_ms / 1000), clock_timestamp())';

/** Whom the header names, as `endUserBytes` gives it. Such a replica sends none, and a listing files the row later. */
const END_USER = '_end_user bytea DEFAULT NULL';

/**
 * Creates the schema, or migrates it. Sent as one query, and so one transaction. Replicas that start together queue on
 * the lock, and all but the first find the work done. `name` has been checked to be a plain identifier.
 */
export function schemaScript(name: string): string {
  const schema = `"${name}"`;
  return `
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(hashtext('tansr journal'), hashtext('${name}'));
DO $script$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = '${name}' AND tablename = 'journal_format') THEN
    -- IF NOT EXISTS would need the right to create schemas even where one has been provided.
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = '${name}') THEN CREATE SCHEMA ${schema}; END IF;
    ${firstTables(schema)}
  END IF;
  IF (SELECT version FROM ${schema}.journal_format) >= ${SCHEMA_VERSION} THEN RETURN; END IF;
  ${secondTables(schema)}
  ${ownerIndex(schema)}
  UPDATE ${schema}.journal_format SET version = ${SCHEMA_VERSION};
  ${leaseFunctions(schema)}
  ${logFunctions(schema)}
  ${documentFunctions(schema)}
  PERFORM ${schema}.journal_commit(true);
END $script$`;
}

function firstTables(schema: string): string {
  return `
CREATE TABLE ${schema}.journal_format (version integer NOT NULL);
INSERT INTO ${schema}.journal_format VALUES (1);

CREATE TABLE ${schema}.journal_sessions (
  key uuid PRIMARY KEY,
  owner text NOT NULL,
  holder uuid,
  fence bigint NOT NULL,
  expires_at timestamptz NOT NULL,
  last_write bigint NOT NULL DEFAULT 0,
  header bytea,
  intent bytea,
  log uuid,
  log_version text,
  log_cuts bigint NOT NULL DEFAULT 0,
  log_lines bigint NOT NULL DEFAULT 0,
  log_bytes bigint NOT NULL DEFAULT 0,
  updated_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 70);

CREATE TABLE ${schema}.journal_lines (
  key uuid, log uuid, sequence bigint, bytes bytea NOT NULL,
  PRIMARY KEY (key, log, sequence)
);
CREATE TABLE ${schema}.journal_blobs (
  key uuid, name text, bytes bytea NOT NULL, updated_at timestamptz NOT NULL,
  PRIMARY KEY (key, name)
);
-- Sealed bytes do not compress.
ALTER TABLE ${schema}.journal_lines ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE ${schema}.journal_blobs ALTER bytes SET STORAGE EXTERNAL;`;
}

function secondTables(schema: string): string {
  return `
ALTER TABLE ${schema}.journal_sessions ADD announced text, ADD asked_to_close boolean NOT NULL DEFAULT false,
  ADD filed bytea,
  -- The planner's samples would keep end users' ids after their erasure.
  ALTER header SET STATISTICS 0, ALTER intent SET STATISTICS 0;
DROP FUNCTION IF EXISTS ${schema}.journal_append, ${schema}.journal_swap, ${schema}.journal_write_header;`;
}

/**
 * `filed` is a keyed tag of the end user, and then one that binds it to the header. Where the two disagree, whoever has
 * changed or copied the row, the index has it under the empty tag, which every listing reads.
 */
function ownerIndex(schema: string): string {
  return `
CREATE FUNCTION ${schema}.journal_tag(_bytes bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
  SELECT substring(sha256(decode('${randomBytes(16).toString('hex')}', 'hex') || _bytes) FOR 16)
$$;
CREATE FUNCTION ${schema}.journal_filing(_header bytea, _end_user bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
  SELECT ${schema}.journal_tag(_end_user) || ${schema}.journal_tag(${schema}.journal_tag(_end_user) || _header)
$$;
CREATE FUNCTION ${schema}.journal_filed_under(_log uuid, _header bytea, _filed bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE AS $$ DECLARE _tag bytea := substring(_filed FOR 16); BEGIN
  RETURN CASE WHEN _log IS NOT NULL AND _filed = _tag || ${schema}.journal_tag(_tag || _header) THEN _tag ELSE '' END;
END $$;
CREATE INDEX journal_sessions_by_end_user ON ${schema}.journal_sessions (owner, ${filedUnder(schema)});`;
}

/** The indexed expression. */
export function filedUnder(schema: string): string {
  return `${schema}.journal_filed_under(log, header, filed)`;
}

/** `undefined` stands for a header that names nobody. */
export function endUserBytes(endUserId: string | null | undefined): Buffer {
  return Buffer.from(JSON.stringify({ endUserId }));
}

function leaseFunctions(schema: string): string {
  return `
-- For this transaction alone. A setting that is stricter than off is the administrator's, and stays.
CREATE OR REPLACE FUNCTION ${schema}.journal_commit(_durable boolean) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  IF NOT _durable THEN PERFORM set_config('synchronous_commit', 'off', true);
  ELSIF current_setting('synchronous_commit') = 'off' THEN PERFORM set_config('synchronous_commit', 'on', true);
  END IF;
END $$;

-- Removes what an interrupted create or replace has left.
CREATE OR REPLACE FUNCTION ${schema}.journal_sweep(_key uuid, _log uuid) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  IF _log IS NULL THEN
    DELETE FROM ${schema}.journal_lines WHERE key = _key;
    DELETE FROM ${schema}.journal_blobs WHERE key = _key;
  ELSE
    -- Two ranges of the index, where <> would visit every line of the log that stays.
    DELETE FROM ${schema}.journal_lines WHERE key = _key AND log < _log;
    DELETE FROM ${schema}.journal_lines WHERE key = _key AND log > _log;
  END IF;
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_take(_key uuid, _owner text, _holder uuid, _lease_ms integer) RETURNS bigint
LANGUAGE plpgsql AS $$ DECLARE _fence bigint; _log uuid; BEGIN
  -- So that waiting for a busy session locks and writes nothing.
  PERFORM FROM ${schema}.journal_sessions WHERE key = _key AND holder IS NOT NULL AND expires_at > clock_timestamp();
  IF FOUND THEN RETURN NULL; END IF;
  INSERT INTO ${schema}.journal_sessions AS s (key, owner, holder, fence, expires_at)
    VALUES (_key, _owner, _holder, 1, clock_timestamp() + _lease_ms * interval '1 ms')
    ON CONFLICT (key) DO UPDATE SET holder = _holder, fence = s.fence + 1, last_write = 0,
      announced = NULL, asked_to_close = false,
      expires_at = clock_timestamp() + _lease_ms * interval '1 ms'
    WHERE s.holder IS NULL OR s.expires_at <= clock_timestamp()
    RETURNING fence, log INTO _fence, _log;
  IF NOT FOUND THEN RETURN NULL; END IF;
  PERFORM ${schema}.journal_commit(true), ${schema}.journal_sweep(_key, _log);
  RETURN _fence;
END $$;

-- Locks the row, checks the fence and renews the lease. The expiry is not checked: it only lets others take over.
-- A numbered write that its sender gave up on, and that arrives after a later one, is refused too.
CREATE OR REPLACE FUNCTION ${schema}.journal_claim(${CLAIM}, _durable boolean) RETURNS ${schema}.journal_sessions
LANGUAGE plpgsql AS $$ DECLARE _session ${schema}.journal_sessions; BEGIN
  UPDATE ${schema}.journal_sessions
    SET last_write = coalesce(_write, last_write), expires_at = clock_timestamp() + _lease_ms * interval '1 ms'
    WHERE key = _key AND holder = _holder AND fence = _fence AND (_write IS NULL OR last_write < _write)
    RETURNING * INTO _session;
  IF NOT FOUND THEN RAISE 'the lease is lost' USING ERRCODE = '${LEASE_LOST_STATE}'; END IF;
  PERFORM ${schema}.journal_commit(_durable);
  RETURN _session;
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_release(_key uuid, _holder uuid) RETURNS void
LANGUAGE plpgsql AS $$ DECLARE _log uuid; BEGIN
  UPDATE ${schema}.journal_sessions SET holder = NULL WHERE key = _key AND holder = _holder RETURNING log INTO _log;
  IF NOT FOUND THEN RETURN; END IF;
  PERFORM ${schema}.journal_commit(true), ${schema}.journal_sweep(_key, _log);
  DELETE FROM ${schema}.journal_sessions WHERE key = _key AND header IS NULL AND intent IS NULL;
END $$;`;
}

function logFunctions(schema: string): string {
  return `
CREATE OR REPLACE FUNCTION ${schema}.journal_insert(_key uuid, _log uuid, ${LINES}) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO ${schema}.journal_lines
    SELECT _key, _log, _first + line.number - 1, substring(_bytes FROM line.start + 1 FOR line.length)
    FROM unnest(_starts, _lengths) WITH ORDINALITY AS line (start, length, number);
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_append(${CLAIM}, _version text, ${LINES}, ${AT}) RETURNS void
LANGUAGE plpgsql AS $$ DECLARE _session ${schema}.journal_sessions; _cut_bytes bigint; BEGIN
  _session := ${schema}.journal_claim(${CLAIMED}, true);
  -- The database has gone back in time, by a failover or a restore: this writer's view of the log is void.
  IF _session.log IS NULL OR _session.log_lines < _first - 1 THEN
    RAISE 'acknowledged lines are gone' USING ERRCODE = '${LEASE_LOST_STATE}';
  END IF;
  -- An append whose answer was lost.
  IF _session.log_lines >= _first THEN
    WITH cut AS (
      DELETE FROM ${schema}.journal_lines WHERE key = _key AND log = _session.log AND sequence >= _first
      RETURNING octet_length(bytes) AS length
    ) SELECT sum(length) INTO _cut_bytes FROM cut;
  END IF;
  PERFORM ${schema}.journal_insert(_key, _session.log, ${LINED});
  UPDATE ${schema}.journal_sessions SET log_version = _version, log_lines = _first - 1 + cardinality(_lengths),
    log_bytes = log_bytes - coalesce(_cut_bytes, 0) + octet_length(_bytes),
    log_cuts = log_cuts + (_cut_bytes IS NOT NULL)::integer, updated_at = ${AT_TIME}
    WHERE key = _key;
END $$;

-- Several sessions' appends under one commit. It gives the numbers of those that it has made, and leaves to
-- journal_append each one that would have to wait for its row, be refused, or take lines back.
CREATE OR REPLACE FUNCTION ${schema}.journal_append_all(_lease_ms integer, _appends json, _bytes bytea) RETURNS text
LANGUAGE plpgsql AS $$ DECLARE _one record; _log uuid; _made integer[] := '{}'; BEGIN
  FOR _one IN SELECT * FROM json_to_recordset(_appends) AS one (number integer, key uuid, holder uuid, fence bigint,
    write bigint, version text, first bigint, size integer, starts integer[], lengths integer[], at_ms float8)
  LOOP
    UPDATE ${schema}.journal_sessions SET last_write = _one.write, log_version = _one.version,
      expires_at = clock_timestamp() + _lease_ms * interval '1 ms',
      log_lines = log_lines + cardinality(_one.lengths), log_bytes = log_bytes + _one.size,
      updated_at = coalesce(to_timestamp(_one.at_ms / 1000), clock_timestamp())
      WHERE key = (
        SELECT key FROM ${schema}.journal_sessions WHERE key = _one.key AND holder = _one.holder AND fence = _one.fence
          AND last_write < _one.write AND log IS NOT NULL AND log_lines = _one.first - 1 FOR UPDATE SKIP LOCKED
      ) RETURNING log INTO _log;
    CONTINUE WHEN NOT FOUND;
    INSERT INTO ${schema}.journal_lines
      SELECT _one.key, _log, _one.first + line.number - 1, substring(_bytes FROM line.start + 1 FOR line.length)
      FROM unnest(_one.starts, _one.lengths) WITH ORDINALITY AS line (start, length, number);
    _made := _made || _one.number;
  END LOOP;
  PERFORM ${schema}.journal_commit(true);
  RETURN array_to_json(_made);
END $$;

-- Lines of a log that no reader can see until journal_swap names it.
CREATE OR REPLACE FUNCTION ${schema}.journal_stage(${CLAIM}, _log uuid, ${LINES}) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, true);
  PERFORM ${schema}.journal_insert(_key, _log, ${LINED});
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_swap(${CLAIM}, _version text, _header bytea, _log_bytes bigint, _log uuid,
  ${LINES}, ${AT}, ${END_USER})
RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_stage(${CLAIMED}, _log, ${LINED});
  UPDATE ${schema}.journal_sessions SET header = coalesce(_header, header), log = _log, log_version = _version,
    filed = coalesce(${schema}.journal_filing(_header, _end_user), filed),
    log_lines = _first - 1 + cardinality(_lengths), log_bytes = _log_bytes, updated_at = ${AT_TIME}
    WHERE key = _key;
  PERFORM ${schema}.journal_sweep(_key, _log);
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_remove(${CLAIM}) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, true);
  UPDATE ${schema}.journal_sessions SET header = NULL, filed = NULL, log = NULL, log_version = NULL, log_lines = 0,
    log_bytes = 0 WHERE key = _key;
  PERFORM ${schema}.journal_sweep(_key, NULL);
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_touch(${CLAIM}) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, false);
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_announce(${CLAIM}, _announced text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, false);
  UPDATE ${schema}.journal_sessions SET announced = _announced WHERE key = _key;
END $$;`;
}

function documentFunctions(schema: string): string {
  return `
CREATE OR REPLACE FUNCTION ${schema}.journal_write_header(${CLAIM}, _header bytea, ${END_USER}) RETURNS void
LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, true);
  UPDATE ${schema}.journal_sessions SET header = _header, filed = ${schema}.journal_filing(_header, _end_user)
    WHERE key = _key;
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_write_intent(${CLAIM}, _intent bytea) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, true);
  UPDATE ${schema}.journal_sessions SET intent = _intent WHERE key = _key;
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_write_blob(${CLAIM}, _name text, _bytes bytea, _durable boolean) RETURNS void
LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, _durable);
  INSERT INTO ${schema}.journal_blobs VALUES (_key, _name, _bytes, clock_timestamp())
    ON CONFLICT (key, name) DO UPDATE SET bytes = excluded.bytes, updated_at = excluded.updated_at;
END $$;

CREATE OR REPLACE FUNCTION ${schema}.journal_remove_blob(${CLAIM}, _name text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  PERFORM ${schema}.journal_claim(${CLAIMED}, true);
  DELETE FROM ${schema}.journal_blobs WHERE key = _key AND name = _name;
END $$;`;
}

/** A timestamp column as milliseconds with fractions. */
export function epochMs(column: string): string {
  return `(extract(epoch FROM ${column}) * 1000)::text`;
}

/** A `bytea` column, for `bytesOf`. */
export function hex(column: string): string {
  return `encode(${column}, 'hex')`;
}

export function bytesOf(selected: string | null | undefined): Buffer | undefined {
  return typeof selected === 'string' ? Buffer.from(selected, 'hex') : undefined;
}
