//! From format 1 to format 2, which comes with the first write that needs it.

use longlog::{Error, Event, Store};
use tempfile::tempdir;

use crate::history::{self, describe};
use crate::postgres_server::{shared, store_url};
use crate::{SESSION, assert_says};

fn standing() -> Event {
    Event::text("user", "Always.").standing("rule")
}

#[test]
fn postgresql_is_upgraded_under_its_other_users_and_out_of_an_older_builds_reach() {
    let url = store_url();
    let [first, second] =
        [(); 2].map(|()| Store::open(&url).unwrap().session_or_create(SESSION).unwrap());
    let columns = "SELECT version, (SELECT count(*) FROM pg_attribute WHERE attrelid = 'longlog_records'::regclass AND attname = 'partition') FROM longlog_format";
    second.append(Event::default()).unwrap();
    second.context().unwrap();
    assert_eq!(shared().sql_in(&url, columns), "1|1");

    first.append(standing()).unwrap();
    // Each statement of a format-1 build names that column.
    assert_eq!(shared().sql_in(&url, columns), "2|0");
    assert_eq!(second.append(standing()).unwrap().last_seq.0, 3);
    assert_eq!(second.context().unwrap().events.len(), 3);
}

#[test]
fn a_role_that_cannot_upgrade_keeps_every_released_call_and_is_told_what_to_run() {
    let url = store_url();
    Store::open(&url).unwrap();
    let schema = shared().sql_in(&url, "SELECT current_schema()");
    shared().sql_in(
        &url,
        &format!(
            "CREATE ROLE limited LOGIN; GRANT USAGE ON SCHEMA {schema} TO limited;
        GRANT SELECT ON longlog_format TO limited;
        GRANT SELECT, INSERT, UPDATE, DELETE ON longlog_records TO limited"
        ),
    );
    let store = Store::open(url.replace("//longlog@", "//limited@")).unwrap();
    history::write(&store).unwrap();
    let (before, session) = (describe(&store), store.session(history::KEPT).unwrap());

    let refusal = session.append(standing()).unwrap_err();
    assert_says(&refusal, "only the tables' owner");
    let Error::Denied { reason } = refusal else { panic!("{refusal:?}") };
    shared().sql_in(&url, reason.split_once("in their schema: ").unwrap().1);
    assert_eq!(describe(&store), before);
    session.append(standing()).unwrap();
    assert_eq!(store.verify(|_| {}).unwrap().problems, []);
}

#[test]
fn a_backup_and_a_copy_are_in_the_format_of_their_records() {
    let (home, store) = (tempdir().unwrap(), Store::open(store_url()).unwrap());
    let session = store.session_or_create(SESSION).unwrap();
    for (format, event) in [(1, Event::default()), (2, standing())] {
        session.append(event).unwrap();
        let (file, copy) = (home.path().join(format!("backup {format}")), store_url());
        store.backup(&file, |_| {}).unwrap();
        assert!(
            std::fs::read(&file)
                .unwrap()
                .starts_with(format!("longlog backup {format}\n").as_bytes())
        );
        Store::restore(&file, &copy, &Default::default(), |_| {}).unwrap();
        assert_eq!(shared().sql_in(&copy, "TABLE longlog_format"), format.to_string());
    }
}

#[test]
fn a_search_finds_everything_in_format_1_and_does_not_upgrade_it() {
    let url = store_url();
    let session = Store::open(&url).unwrap().session_or_create(SESSION).unwrap();
    session
        .append(Vec::from_iter((1..=100).map(|n| Event::text("user", &format!("e{n}")))))
        .unwrap();
    assert_eq!(session.search(&longlog::Search::new("e7")).unwrap()[0].seq.0, 7);
    assert_eq!(shared().sql_in(&url, "TABLE longlog_format"), "1");
}
