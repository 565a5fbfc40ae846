//! What a format wrote, every later build must read. The files in `format-N` never change once
//! that format is released; `write_the_fixture` makes those of the newest.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use longlog::{Clock, Event, Expiry, IdSource, NewSession, Options, Seq, Store};
use tempfile::tempdir;

use crate::encrypting;
use crate::history::{self, PRUNED, describe};
use crate::postgres_server::{shared, store_url};

const FORMATS: [u32; 3] = [1, 2, 3];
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

fn fixture(format: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/operations/format-{format}/{name}"))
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
fn assert_whole(format: u32, location: impl AsRef<std::ffi::OsStr>) {
    let store = Store::open_with(location, options(READ_AT)).unwrap();
    assert_eq!(store.verify(|_| {}).unwrap().problems, []);
    assert_eq!(swept(&store), fs::read_to_string(fixture(format, "contents.txt")).unwrap());
    if format >= 2 {
        history::assert_has_format_2(&store).unwrap();
    }
    if format >= 3 {
        history::assert_has_format_3(&store).unwrap();
    }

    // Old fingerprints still match, and old invocations go on.
    let session = store.session(PRUNED).unwrap();
    let retry = &session.append(history::turn_event(0)).unwrap().positions[0];
    assert_eq!((retry.seq, retry.retried), (Seq(4), true));
    session.resume("checkout").unwrap();
    assert_eq!(store.verify(|_| {}).unwrap().problems, []);
}

/// The URL of new tables that hold a format's fixture.
pub fn in_postgresql(format: u32) -> String {
    let (url, rows) = (store_url(), fs::read_to_string(fixture(format, "rows.sql")).unwrap());
    let schema = url.rsplit_once("schema=").unwrap().1;
    let column = ["partition", "owner", "subject"][format as usize - 1];
    let tables = SCHEMA.replace("partition", column).replace("(1)", &format!("({format})"));
    shared().sql(&format!("CREATE SCHEMA {schema}; SET search_path = {schema}; {tables}"));
    // All of them would be too long for one of psql's arguments.
    let (insert, rows) = rows.trim_end_matches([';', '\n']).split_once('\n').unwrap();
    for some in Vec::from_iter(rows.split(",\n")).chunks(100) {
        shared().sql_in(&url, &format!("{insert} {}", some.join(",")));
    }
    url
}

/// From format 2 on, its process was killed, so its last commits are only in the journal.
#[test]
fn a_directory_of_each_format_opens_whole() {
    for format in FORMATS {
        let directory = tempdir().unwrap();
        copy_directory(&fixture(format, "directory"), directory.path());
        assert!(format == 1 || directory.path().join("journal").read_dir().unwrap().count() > 0);
        assert_whole(format, directory.path());
    }
}

#[test]
fn a_backup_of_each_format_is_restored_whole() {
    for format in FORMATS {
        let directory = tempdir().unwrap();
        Store::restore(fixture(format, "backup"), directory.path(), &Options::default(), |_| {})
            .unwrap();
        assert_whole(format, directory.path());
    }
}

#[test]
fn an_encrypted_store_opens_whole_from_its_directory_and_its_backup() {
    let (copied, restored, mut options) =
        (tempdir().unwrap(), tempdir().unwrap(), options(READ_AT));
    options.encryption_key = Some(encrypting::key('3'));
    copy_directory(&fixture(3, "encrypted"), copied.path());
    Store::restore(fixture(3, "encrypted-backup"), restored.path(), &options, |_| {}).unwrap();
    let expected = fs::read_to_string(fixture(3, "contents.txt")).unwrap();
    for directory in [copied, restored] {
        let store = Store::open_with(directory.path(), options.clone()).unwrap();
        assert_eq!(store.verify(|_| {}).unwrap().problems, []);
        assert!(swept(&store).lines().sorted().eq(expected.lines().sorted()));
        history::assert_has_format_3(&store).unwrap();
    }
}

#[test]
fn postgresql_tables_of_each_format_open_whole() {
    for format in FORMATS {
        let url = in_postgresql(format);
        let kinds = ["ALUXbcdehikmprsu", "ALUXbcdefhikmnprsux", "ALUXbcdefhikmnprstuvx"]
            [format as usize - 1];
        let query = format!(
            "SELECT string_agg(DISTINCT space, '' ORDER BY space) = '{kinds}' FROM longlog_records"
        );
        assert_eq!(
            shared().sql_in(&url, &query),
            "t",
            "the fixture must hold every kind of record"
        );
        assert_whole(format, url);
    }
}

#[test]
fn upgraded_postgresql_tables_are_as_new_ones() {
    let (new, old) = (store_url(), in_postgresql(1));
    Store::open(&new).unwrap();
    Store::open(&old).unwrap().session_or_create(("shop", "ada", "new")).unwrap();
    let catalog = "
        SELECT table_name, column_name, data_type, is_nullable FROM information_schema.columns
        WHERE table_schema = current_schema() ORDER BY table_name, ordinal_position;
        SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema() ORDER BY 1";
    assert_eq!(shared().sql_in(&new, catalog), shared().sql_in(&old, catalog));
}

/// `rm -r tests/operations/format-3 && cargo test --test operations -- --ignored write_the_fixture`
#[test]
#[ignore = "it writes the fixture of a format that is not yet released"]
fn write_the_fixture() {
    let fixture = |name| fixture(3, name);
    fs::create_dir(fixture("")).expect("a fixture is never overwritten");
    let url = store_url();
    let mut lean = options(WRITTEN_AT);
    (lean.keep_history, lean.recall) = (false, false);
    let store = Store::open_with(&url, lean).unwrap();
    history::write(&store).unwrap();
    history::write_format_2(&store).unwrap();
    history::write_format_3(&store).unwrap();

    // What crashes leave: an import that was never published, and an erasure that only began.
    let draft =
        store.draft_session(("mail", "grace", "unpublished"), NewSession::default()).unwrap();
    draft.append(Event::text("user", "Half way.")).unwrap();
    std::mem::forget(draft);
    store.session_or_create(("mail", "edsger", "erased")).unwrap();
    shared().sql_in(&url, "ALTER TABLE longlog_records ADD CHECK (space <> 'd') NOT VALID");
    store.erase_user("mail", "edsger").unwrap_err();

    let row = "format('(%L, %L, %L, %L)', space, subject, rest, value)";
    let rows = shared().sql_in(
        &url,
        &format!(
            "SELECT string_agg({row}, E',\\n' ORDER BY space, subject, rest) FROM longlog_records"
        ),
    );
    fs::write(fixture("rows.sql"), format!("INSERT INTO longlog_records VALUES\n{rows};\n"))
        .unwrap();
    store.backup(fixture("backup"), |_| {}).unwrap();

    let directory = tempdir().unwrap();
    store.copy_to(directory.path(), |_| {}).unwrap();
    let copy = Store::open_with(directory.path(), options(READ_AT - 1000)).unwrap();
    copy.session(history::KEPT).unwrap().reindex().unwrap();
    copy_directory(directory.path(), &fixture("directory"));
    fs::write(fixture("contents.txt"), swept(&copy)).unwrap();

    let (directory, mut options) = (tempdir().unwrap(), options(READ_AT));
    options.encryption_key = Some(encrypting::key('3'));
    copy.copy_with_key(directory.path(), options.encryption_key.clone(), |_| {}).unwrap();
    let encrypted = Store::open_with(directory.path(), options).unwrap();
    encrypted.backup(fixture("encrypted-backup"), |_| {}).unwrap();
    copy_directory(directory.path(), &fixture("encrypted"));
}
