//! What format 1 wrote, every later build must read. The files in `format-1` never change once
//! that format is released; `write_the_fixture` made them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use longlog::{Clock, Event, Expiry, IdSource, NewSession, Options, Seq, Store};
use tempfile::tempdir;

use crate::history::{self, PRUNED, describe};
use crate::postgres_server::{shared, store_url};

const WRITTEN_AT: u64 = 1_800_000_000;
/// Late enough for a sweep to take the abandoned draft for dead.
const READ_AT: u64 = WRITTEN_AT + 7 * 24 * 60 * 60;

/// The tables as format 1 made them.
const SCHEMA: &str = "
    CREATE TABLE longlog_format (version bigint PRIMARY KEY);
    INSERT INTO longlog_format VALUES (1);
    CREATE TABLE longlog_records (
        space bytea NOT NULL, partition bytea NOT NULL, rest bytea NOT NULL, value bytea NOT NULL,
        PRIMARY KEY (space, partition, rest)
    );
    ALTER TABLE longlog_records ALTER value SET STATISTICS 0;";

/// Each reading, of the time or for an id, is one more than the last.
struct Counter(AtomicU64);

impl Clock for Counter {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.0.fetch_add(1, Ordering::Relaxed))
    }
}

impl IdSource for Counter {
    fn next_id(&self) -> u128 {
        self.0.fetch_add(1, Ordering::Relaxed).into()
    }
}

fn options(time: u64) -> Options {
    let mut options = Options::default();
    options.clock = Some(Arc::new(Counter(time.into())));
    options.ids = Arc::new(Counter(time.into()));
    options
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/operations/format-1").join(name)
}

fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &to.join(entry.file_name()));
        } else if !entry.file_name().to_string_lossy().starts_with("LOG") {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

fn swept(store: &Store) -> String {
    store.expire(&Expiry::default()).unwrap();
    describe(store)
}

#[track_caller]
fn assert_whole(location: impl AsRef<std::ffi::OsStr>) {
    let store = Store::open_with(location, options(READ_AT)).unwrap();
    assert_eq!(store.verify(|_| {}).unwrap().problems, []);
    assert_eq!(swept(&store), fs::read_to_string(fixture("contents.txt")).unwrap());

    // Old fingerprints still match, and old invocations go on.
    let session = store.session(PRUNED).unwrap();
    let retry = &session.append(history::turn_event(0)).unwrap().positions[0];
    assert_eq!((retry.seq, retry.retried), (Seq(4), true));
    session.resume("checkout").unwrap();
    assert_eq!(store.verify(|_| {}).unwrap().problems, []);
}

#[test]
fn a_directory_of_format_1_opens_whole() {
    let directory = tempdir().unwrap();
    copy_directory(&fixture("directory"), directory.path());
    assert_whole(directory.path());
}

#[test]
fn a_backup_of_format_1_is_restored_whole() {
    let directory = tempdir().unwrap();
    Store::restore(fixture("backup"), directory.path(), &Options::default(), |_| {}).unwrap();
    assert_whole(directory.path());
}

#[test]
fn postgresql_tables_of_format_1_open_whole() {
    let rows = fs::read_to_string(fixture("rows.sql")).unwrap();
    shared().sql(&format!("CREATE SCHEMA format_1; SET search_path = format_1; {SCHEMA} {rows}"));
    let url = format!("{}?schema=format_1", shared().url());
    let spaces = shared().sql_in(&url, "SELECT string_agg(DISTINCT space, '' ORDER BY space) = 'ALUXbcdehikmprsu' FROM longlog_records");
    assert_eq!(spaces, "t", "the fixture must hold every kind of record");
    assert_whole(url);
}

#[test]
fn new_postgresql_tables_are_those_of_format_1() {
    let (new, old) = (store_url(), format!("{}?schema=tables_1", shared().url()));
    Store::open(&new).unwrap();
    shared().sql(&format!("CREATE SCHEMA tables_1; SET search_path = tables_1; {SCHEMA}"));
    let catalog = "
        SELECT table_name, column_name, data_type, is_nullable FROM information_schema.columns
        WHERE table_schema = current_schema() ORDER BY table_name, ordinal_position;
        SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema() ORDER BY 1";
    assert_eq!(shared().sql_in(&new, catalog), shared().sql_in(&old, catalog));
}

/// `rm -r tests/operations/format-1 && cargo test --test operations -- --ignored write_the_fixture`
#[test]
#[ignore = "it writes the fixture of a format that is not yet released"]
fn write_the_fixture() {
    fs::create_dir(fixture("")).expect("a fixture is never overwritten");
    let url = store_url();
    let store = Store::open_with(&url, options(WRITTEN_AT)).unwrap();
    history::write(&store).unwrap();

    // What crashes leave: an import that was never published, and an erasure that only began.
    let draft =
        store.draft_session(("mail", "grace", "unpublished"), NewSession::default()).unwrap();
    draft.append(Event::text("user", "Half way.")).unwrap();
    std::mem::forget(draft);
    store.session_or_create(("mail", "edsger", "erased")).unwrap();
    shared().sql_in(&url, "ALTER TABLE longlog_records ADD CHECK (space <> 'd') NOT VALID");
    store.erase_user("mail", "edsger").unwrap_err();

    let row = "format('(%L, %L, %L, %L)', space, partition, rest, value)";
    let rows = shared().sql_in(
        &url,
        &format!(
            "SELECT string_agg({row}, E',\\n' ORDER BY space, partition, rest) FROM longlog_records"
        ),
    );
    fs::write(fixture("rows.sql"), format!("INSERT INTO longlog_records VALUES\n{rows};\n"))
        .unwrap();
    store.backup(fixture("backup"), |_| {}).unwrap();

    let directory = tempdir().unwrap();
    store.copy_to(directory.path(), |_| {}).unwrap();
    copy_directory(directory.path(), &fixture("directory"));
    let contents = swept(&Store::open_with(directory.path(), options(READ_AT)).unwrap());
    fs::write(fixture("contents.txt"), contents).unwrap();
}
