//! Every statement. A key is sent whole, and stored as `space (1) | partition (16) | rest`.
//!
//! The partition is in the column `subject`. Reads name that column by its place, so they also work
//! on the tables of earlier formats, where it has other names.

use crate::format::key::Key;

/// Statistics of the values would keep samples of them in the catalog, where no erasure reaches.
pub(super) const CREATE_TABLES: [&str; 4] = [
    "CREATE TABLE longlog_format (version bigint PRIMARY KEY)",
    "CREATE TABLE longlog_records (
        space bytea NOT NULL,
        subject bytea NOT NULL,
        rest bytea NOT NULL,
        value bytea NOT NULL,
        PRIMARY KEY (space, subject, rest)
    )",
    "ALTER TABLE longlog_records ALTER value SET STATISTICS 0",
    "INSERT INTO longlog_format VALUES (3)",
];

/// A build checks the format only when it opens. Its writes name the second column, so each format
/// gives that a new name, which stops the older builds that are running. No row is rewritten.
pub(super) const UPGRADE: &str = "DO $$ BEGIN SET LOCAL lock_timeout = '2s'; \
    UPDATE longlog_format SET version = 3 WHERE version < 3; \
    IF FOUND THEN EXECUTE format('ALTER TABLE longlog_records RENAME %I TO subject', \
    (SELECT attname FROM pg_attribute WHERE attrelid = 'longlog_records'::regclass AND attnum = 2)); \
    END IF; END $$";
pub(super) const MAY_UPGRADE: &str =
    "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'longlog_records'::regclass";

/// For a record whose key is too short to have a partition.
pub(super) fn insert(key: &Key, value: &[u8]) -> String {
    let (space, subject) = key.as_bytes().split_at(1);
    let row =
        [space, subject, &[], value].map(|it| format!("decode('{}', 'hex')", hex::encode(it)));
    format!("INSERT INTO longlog_records VALUES ({})", row.join(", "))
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) const HAS_TABLES: &str = "
    SELECT EXISTS (SELECT FROM pg_tables
        WHERE tablename = 'longlog_format' AND schemaname = ANY (current_schemas(false)))";
pub(super) const IS_OWNER: &str = "SELECT pg_get_userbyid(relowner) = current_user
    FROM pg_class WHERE oid = 'longlog_records'::regclass";
pub(super) const HAS_SCHEMA: &str = "SELECT current_schema() IS NOT NULL";
pub(super) const FORMAT: &str = "SELECT max(version) FROM longlog_format";
pub(super) const SERVER_TRAITS: &str = "SELECT current_setting('transaction_read_only')::boolean,
    pg_is_in_recovery(), current_setting('fsync')::boolean";
/// It stays the same for as long as nothing commits.
pub(super) const TRANSACTIONS: &str = "SELECT txid_current_snapshot()::text";
pub(super) const IS_READ_ONLY: &str = "SELECT current_setting('transaction_read_only')::boolean";
pub(super) const NOW: &str = "SELECT clock_timestamp()";
pub(super) const DISK_BYTES: &str = "SELECT pg_total_relation_size('longlog_records')";

/// Each statement has one good plan, a walk of the primary key. These settings keep the planner
/// to it, whatever its statistics say.
#[rustfmt::skip]
macro_rules! begin {
    ($($rest:literal),+) => {concat!(
        "BEGIN ISOLATION LEVEL ", $($rest,)+ "; SET LOCAL enable_seqscan = off; \
        SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off"
    )};
}

/// Any setting of `synchronous_commit` but `off` syncs the primary, and so stays as it is.
#[rustfmt::skip]
macro_rules! begin_write {
    ($($more:literal)?) => {begin!(
        "READ COMMITTED; SELECT set_config('synchronous_commit', 'on', true) \
        WHERE current_setting('synchronous_commit') = 'off'" $(, $more)?
    )};
}

pub(super) const BEGIN_READ: &str = begin!("READ COMMITTED, READ ONLY");
pub(super) const BEGIN_SNAPSHOT: &str = begin!("REPEATABLE READ, READ ONLY");
/// Its cursors are read to their ends.
pub(super) const BEGIN_FOREIGN: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL cursor_tuple_fraction = 1";
pub(super) const BEGIN_WRITE: &str = begin_write!();
/// A process that freezes in its turn must not hold the session for ever.
pub(super) const BEGIN_TURN: &str =
    begin_write!("; SET LOCAL idle_in_transaction_session_timeout = '20s'");

/// Those who wait for a row start again whenever it changes. For this lock they stand in line.
pub(super) const QUEUE: &str = "SELECT FROM pg_advisory_xact_lock($1)";
pub(super) const LOCK: &str = "
    SELECT FROM longlog_records
    WHERE (space, subject, rest) = (substr($1, 1, 1), substr($1, 2, 16), substr($1, 18))
    FOR UPDATE";

pub(super) const GET: &str = "
    SELECT (
        SELECT value FROM longlog_records AS records (space, subject)
        WHERE (space, subject, rest) = (substr(key, 1, 1), substr(key, 2, 16), substr(key, 18))
    )
    FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (key, place) ORDER BY place";

/// From partition `$2` and rest `$3`, up to `$4` and `$5`, in space `$1`: at most `$6` rows, and
/// none after `$7` bytes. The size of a large value is known without fetching it.
#[rustfmt::skip]
macro_rules! scans {
    ($range:literal, $($order:literal),+) => {[$(concat!(
        "SELECT space || subject || rest, value FROM (
            SELECT *, sum(length(value)) OVER (ORDER BY ", $order, " ROWS UNBOUNDED PRECEDING)
                - length(value) AS earlier_bytes
            FROM longlog_records AS records (space, subject)
            WHERE space = $1 AND ", $range, " ORDER BY ", $order, " LIMIT $6
        ) AS page
        WHERE earlier_bytes < $7 ORDER BY ", $order
    )),+]};
}

/// Forward, then backward. A row comparison stops an index scan by its first column only, so
/// within one partition it would walk on to the partition's end.
pub(super) const SCAN_WITHIN: [&str; 2] =
    scans!("subject = $2 AND $2 = $4::bytea AND rest >= $3 AND rest < $5", "rest", "rest DESC");
pub(super) const SCAN_ACROSS: [&str; 2] = scans!(
    "(subject, rest) >= ($2, $3) AND (subject, rest) < ($4, $5)",
    "subject, rest",
    "subject DESC, rest DESC"
);

/// Puts keys `$1` with values `$2`, and deletes keys `$3`, if the guard gives a row. Its row is
/// locked first, and then the puts' in the order given. The row that it gives says whether the
/// server syncs.
#[rustfmt::skip]
macro_rules! commit {
    ($guard:literal) => {concat!(
        "WITH guard AS (", $guard, "),
        puts AS (
            INSERT INTO longlog_records
            SELECT substr(key, 1, 1), substr(key, 2, 16), substr(key, 18), value
            FROM unnest($1::bytea[], $2::bytea[]) AS put (key, value)
            WHERE EXISTS (SELECT FROM guard)
            ON CONFLICT (space, subject, rest) DO UPDATE SET value = excluded.value
        ),
        deletes AS (
            DELETE FROM longlog_records USING unnest($3::bytea[]) AS doomed (key)
            WHERE (space, subject, rest) = (substr(key, 1, 1), substr(key, 2, 16), substr(key, 18))
                AND EXISTS (SELECT FROM guard)
        )
        SELECT current_setting('fsync')::boolean FROM guard"
    )};
}

pub(super) const COMMIT: &str = commit!("SELECT");
/// Key `$4` must be absent, and becomes `$5`.
pub(super) const COMMIT_CREATING: &str = commit!(
    "INSERT INTO longlog_records
    VALUES (substr($4::bytea, 1, 1), substr($4, 2, 16), substr($4, 18), $5)
    ON CONFLICT DO NOTHING RETURNING 1"
);
/// Key `$4` must have the value `$6`, and becomes `$5`.
pub(super) const COMMIT_REPLACING: &str = commit!(
    "UPDATE longlog_records SET value = $5
    WHERE (space, subject, rest) = (substr($4::bytea, 1, 1), substr($4, 2, 16), substr($4, 18))
        AND value = $6
    RETURNING 1"
);

/// Deletes those of keys `$1` that this transaction has emptied. A plain `value = ''` would look so
/// selective that the planner would start from it, and read the whole table.
pub(super) const DELETE_EMPTIED: &str = "
    DELETE FROM longlog_records USING unnest($1::bytea[]) AS doomed (key)
    WHERE (space, subject, rest) = (substr(key, 1, 1), substr(key, 2, 16), substr(key, 18))
        AND value = substr(key, 1, 0)";
