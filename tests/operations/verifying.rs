//! Verification names each kind of damage. It is done with SQL, behind the store's back.

use longlog::{Activity, Event, NewSession, Search, Store, Verification};

use crate::assert_says;
use crate::history::{self, KEPT, PRUNED};
use crate::postgres_server::{Server, shared, store_url};

/// A store with a history, which is put back as it was after each damage.
struct Patient {
    url: String,
    store: Store,
}

impl Patient {
    fn new() -> Self {
        let url = store_url();
        let store = Store::open(&url).unwrap();
        history::write(&store).unwrap();
        let patient = Self { url, store };
        patient.sql("CREATE TABLE sound AS TABLE longlog_records");
        patient
    }

    fn sql(&self, script: &str) -> String {
        shared().sql_in(&self.url, script)
    }

    /// The condition for a session's records in a space.
    fn records(&self, (_, _, id): (&str, &str, &str), space: char) -> String {
        format!(
            "space = '{space}' AND subject = (SELECT subject FROM sound WHERE space = 'h' AND position('{id}' IN value) > 0)"
        )
    }

    /// The condition for those at a position.
    fn at(&self, session: (&str, &str, &str), space: char, position: u64) -> String {
        format!("{} AND substr(rest, 9, 8) = int8send({position})", self.records(session, space))
    }

    /// A script that changes some text in one record, and gives it a checksum to match.
    fn forge(&self, condition: &str, from: &str, to: &str) -> String {
        let row = self.sql(&format!("SELECT encode(space || subject || rest, 'hex'), encode(substr(value, 5), 'hex') FROM sound WHERE {condition}"));
        let (key, message) = row.split_once('|').unwrap();
        let forged = message.replace(&hex(from.as_bytes()), &hex(to.as_bytes()));
        assert_ne!(forged, message, "{from:?} is not in the record");
        let checksum = hex(&crc32fast::hash(&unhex(&format!("{key}{forged}"))).to_le_bytes());
        format!("UPDATE longlog_records SET value = '\\x{checksum}{forged}' WHERE {condition}")
    }

    fn verify(&self) -> Verification {
        self.store.verify(|_| {}).unwrap()
    }

    #[track_caller]
    fn assert_named(&self, damage: &str, expected: &[&str]) {
        self.sql(damage);
        let problems = Vec::from_iter(self.verify().problems.iter().map(ToString::to_string));
        for words in expected {
            assert!(
                problems.iter().any(|problem| problem.contains(words)),
                "{damage}: no {words:?} in {problems:#?}"
            );
        }
        self.sql("DELETE FROM longlog_records; INSERT INTO longlog_records TABLE sound");
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
fn a_sound_store_is_counted_with_progress_even_amid_an_import() {
    let patient = Patient::new();
    let draft =
        patient.store.draft_session(("shop", "ada", "coming"), NewSession::default()).unwrap();
    draft.append(Event::default()).unwrap();
    let mut reports = Vec::new();
    let found = patient.store.verify(|progress| reports.push(progress)).unwrap();
    assert_eq!(found.problems, []);
    let counted =
        patient.sql("SELECT count(*), count(*) FILTER (WHERE space = 'e') FROM longlog_records");
    assert_eq!((format!("{}|{}", found.records, found.events), found.sessions), (counted, 4));
    let last = |activity| {
        reports
            .iter()
            .rfind(|report| report.activity == activity)
            .map(|report| (report.done, report.total))
    };
    assert_eq!(last(Activity::CheckingRecords), Some((found.records, None)));
    assert_eq!(last(Activity::CheckingSessions), Some((4, Some(4))));
}

#[test]
fn a_flipped_bit_is_found_in_every_record() {
    let patient = Patient::new();
    for space in patient.sql("SELECT DISTINCT encode(space, 'escape') FROM sound").lines() {
        let flipped = patient.sql(&format!(
            "UPDATE longlog_records SET value = set_bit(value, 9, 1 - get_bit(value, 9))
            WHERE space = '{space}' RETURNING encode(subject || rest, 'hex') || ' fails its checksum'"
        ));
        patient.assert_named("", &Vec::from_iter(flipped.lines()));
    }
}

#[test]
fn each_kind_of_missing_record_is_named() {
    let patient = Patient::new();
    let holding = |session, space, text: &str| {
        format!("{} AND position('{text}' IN value) > 0", patient.records(session, space))
    };
    for (condition, words) in [
        (patient.at(KEPT, 'e', 4), "shop/ada/audit: event 4 is missing"),
        (patient.at(PRUNED, 'e', 16), "shop/ada/order: event 16 is missing"),
        (patient.records(KEPT, 'e'), "events 1 to 16 are missing"),
        (patient.at(PRUNED, 'e', 1), "for the events stored"),
        (patient.records(KEPT, 'k'), "event 3 has no receipt"),
        (
            format!("{} AND substr(value, 5, 2) = '\\x0805'", patient.records(PRUNED, 'k')),
            "gives 16 for the receipts of events, and its records give 15",
        ),
        (patient.records(KEPT, 'r'), "the rewind at 13 is not recorded"),
        (patient.records(KEPT, 'r'), "gives 13 for the last rewind"),
        (patient.records(PRUNED, 'n'), "a part of the summary of shop/ada/order"),
        (patient.records(PRUNED, 'm'), "the summary of shop/ada/order that ends at"),
        (
            patient.records(KEPT, 's'),
            "the present state differs from a replay of the log at key \"turn\"",
        ),
        ("space = 'b'".to_owned(), "mail/grace/imported: the present state differs"),
        (holding(KEPT, 'i', "t2"), "the record of invocation \"t2\" is missing"),
        (holding(PRUNED, 'i', "checkout"), "matches no unfinished invocation"),
        (holding(PRUNED, 'i', "checkout"), "gives 1 for the unfinished invocations"),
        (holding(PRUNED, 'c', "approval"), "checkpoints of invocation \"checkout\" do not lead"),
        (patient.records(PRUNED, 'u'), "\"checkout\" is missing from the index"),
        ("space = 'L'".to_owned(), "shop/ada/branch: it is missing from a listing"),
        (patient.records(KEPT, 'h'), "belong to no session"),
        (patient.records(KEPT, 'h'), "matches no session"),
    ] {
        patient.assert_named(&format!("DELETE FROM longlog_records WHERE {condition}"), &[words]);
    }
}

#[test]
fn records_that_disagree_are_named_though_their_checksums_hold() {
    let patient = Patient::new();
    let forge = |condition: String, from, to| patient.forge(&condition, from, to);
    let attached =
        |end, text| format!("{} AND position('{text}' IN value) > 0", patient.at(KEPT, 'n', end));
    for (damage, words) in [
        (forge(attached(4, "turn-3"), "turn-3", "turn-9"), "the snapshot at 4 differs"),
        (forge(patient.at(KEPT, 'e', 1), "Turn 0", "Turn 9"), "event 1 differs in the overlap"),
        (forge(patient.records(KEPT, 's'), "turn-6", "turn-9"), "the present state differs"),
        (forge("space = 'A'".to_owned(), "currency", "language"), "is under the wrong key"),
        (forge(patient.records(KEPT, 'h'), "audit", "other"), "is under the wrong key"),
        (forge(patient.records(KEPT, 's'), "turn", "\x7f\0\0"), "does not decode"),
        (
            "INSERT INTO longlog_records VALUES ('Z', 'what', '', '')".to_owned(),
            "Zwhat is of no known kind",
        ),
    ] {
        patient.assert_named(&damage, &[words]);
    }
}

#[test]
fn an_index_of_keys_that_differs_from_the_log_is_named() {
    let patient = Patient::new();
    let session = patient.store.session(KEPT).unwrap();
    let seq = session.append(Event::default().key("k")).unwrap().last_seq;
    patient.sql("TRUNCATE sound; INSERT INTO sound TABLE longlog_records");
    let delete = |condition: &str| format!("DELETE FROM longlog_records WHERE {condition}");
    patient.assert_named(&delete("space = 'f'"), &["missing from the index of keys"]);
    patient.assert_named(&delete(&patient.at(KEPT, 'e', seq.0)), &["an entry without an event"]);
}

#[test]
fn a_head_from_an_earlier_day_is_named() {
    let patient = Patient::new();
    let session = patient.store.session(PRUNED).unwrap();
    let lease = session.begin("later").unwrap();
    session.append(longlog::Append::under(&lease).event(Event::text("user", "More."))).unwrap();
    let head = patient.records(PRUNED, 'h');
    patient.assert_named(
        &format!(
            "UPDATE longlog_records SET value = (SELECT value FROM sound WHERE {head}) WHERE {head}"
        ),
        &[
            "event 17 lies outside the log",
            "for the payload bytes",
            "past the end",
            "lies past those that its head counts",
        ],
    );
}

#[test]
fn a_flood_of_problems_is_counted_and_not_listed() {
    let patient = Patient::new();
    patient.sql("INSERT INTO longlog_records SELECT 'Z', int4send(n), '', '' FROM generate_series(1, 1200) n");
    let found = patient.verify();
    assert_eq!(
        (found.problems.len(), found.unlisted_problems, found.is_sound()),
        (1000, 200, false)
    );
}

#[test]
fn damage_that_the_database_itself_finds_is_reported() {
    let server = Server::start();
    let store = Store::open(server.url()).unwrap();
    history::write(&store).unwrap();
    let file = server.sql("SELECT pg_relation_filepath('longlog_records')");
    let bytes = server.sql("SELECT pg_relation_size('longlog_records')").parse().unwrap();
    server.sql("CHECKPOINT");
    server.crash();
    server.install(&file, &"?".repeat(bytes));
    server.up();
    assert_says(&store.verify(|_| {}).unwrap().problems[0], "invalid page in block");
}

#[test]
fn a_search_index_that_differs_from_the_log_is_named_and_mended() {
    let patient = Patient::new();
    let session =
        patient.store.create_session(("shop", "ann", "searched"), NewSession::default()).unwrap();
    session.append(Event::text("user", "walrus")).unwrap();
    session.reindex().unwrap();
    patient.sql("DELETE FROM sound; INSERT INTO sound TABLE longlog_records");
    let name = ("shop", "ann", "searched");
    let forged = patient.forge(&patient.at(name, 'e', 1), "walrus", "wombat");
    patient.assert_named(&forged, &["the search index of events 1 to 1 differs from the log"]);
    for position in [0, 1] {
        let loss = format!("DELETE FROM longlog_records WHERE {}", patient.at(name, 'x', position));
        patient.assert_named(&loss, &["`longlog reindex` mends it"]);
        patient.sql(&loss);
        session.reindex().unwrap();
        assert_eq!(patient.verify().problems, []);
    }
}

#[test]
fn vectors_that_are_not_whole_are_named_and_mended_and_hinder_no_search_by_words() {
    let (patient, name) = (Patient::new(), ("shop", "ann", "embedded"));
    let session = history::embedding(&patient.store).unwrap().session_or_create(name).unwrap();
    session.append(vec![Event::text("user", "A peanut."); 70]).unwrap();
    session.reindex().unwrap();
    patient.sql("DELETE FROM sound; INSERT INTO sound TABLE longlog_records");
    let vectors = patient.records(name, 'v');
    for skipped in
        0..patient.sql(&format!("SELECT count(*) FROM sound WHERE {vectors}")).parse().unwrap()
    {
        let one = format!(
            "SELECT rest FROM sound WHERE {vectors} ORDER BY rest OFFSET {skipped} LIMIT 1"
        );
        let loss = format!("DELETE FROM longlog_records WHERE {vectors} AND rest = ({one})");
        patient.assert_named(&loss, &["`longlog reindex` mends them"]);
        patient.sql(&loss);
        let by_words = patient.store.attach(name, None).search(&Search::new("peanut"));
        assert_eq!(by_words.unwrap().len(), 10);
        session.reindex().unwrap();
        assert_eq!(patient.verify().problems, []);
        patient.sql("DELETE FROM longlog_records; INSERT INTO longlog_records TABLE sound");
    }
}
