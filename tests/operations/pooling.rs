//! Behind PgBouncer in transaction mode, where each transaction may get another connection.

use longlog::{Error, Event, Read, SessionQuery, Store};

use crate::history::{self, describe};
use crate::postgres_server::{Pooler, Server};
use crate::sharing::race;
use crate::{SESSION, assert_says};

#[test]
fn stores_that_share_connections_keep_to_their_schemas_and_to_their_promises() {
    let server = Server::start();
    server.sql("ALTER ROLE longlog SET synchronous_commit = off");
    let pooler = server.pooler(2);
    let [pooled, direct] = [&pooler.url, &server.url()].map(|url| {
        let url = url.clone();
        move |schema: usize| format!("{url}?schema=store_{schema}")
    });
    // Two handles on each store, so that they also race, and take turns.
    race(6, |writer| {
        let session = Store::open(pooled(writer % 3)).unwrap().session_or_create(SESSION).unwrap();
        for turn in 1..=20 {
            let event =
                Event::text("user", &"x".repeat(turn * 3000)).author((writer % 3).to_string());
            session.append(if turn == 10 { event.remove("app:gone") } else { event }).unwrap();
            session.info().unwrap();
        }
    });
    for schema in 0..3 {
        let session = Store::open(direct(schema)).unwrap().session(SESSION).unwrap();
        let authors = session.events(Read::all()).map(|event| event.unwrap().event.author);
        assert_eq!(Vec::from_iter(authors), vec![schema.to_string(); 40]);
    }

    let store = Store::open(pooled(3)).unwrap();
    server.sql_in(
        &direct(3),
        "ALTER TABLE longlog_records ADD mode text DEFAULT current_setting('synchronous_commit')",
    );
    history::write(&store).unwrap();
    store
        .session(history::KEPT)
        .unwrap()
        .append(Event::text("user", "Upgrade.").standing("rule"))
        .unwrap();
    assert_eq!(describe(&store), describe(&Store::open(direct(3)).unwrap()));
    assert_eq!(server.sql_in(&direct(3), "SELECT DISTINCT mode FROM longlog_records"), "on");

    // Nothing is left on the connections for the next client.
    let plain = Store::open(&pooler.url).unwrap();
    assert_eq!(plain.sessions(SessionQuery::default()).count(), 0);
}

#[test]
fn a_commit_is_not_acknowledged_if_the_server_behind_the_connection_has_stopped_syncing() {
    let server = Server::start();
    let session = Store::open(server.store_url()).unwrap().session_or_create(SESSION).unwrap();
    server.configure("fsync = off");
    server.sql("SELECT pg_reload_conf()");
    while server.sql("SHOW fsync") != "off" {}
    let unknown = (0..100).find_map(|_| session.append(Event::default()).err()).unwrap();
    assert!(matches!(unknown, Error::OutcomeUnknown { .. }), "{unknown}");
    assert_says(&session.info().unwrap_err(), "allow_fsync_off=true");

    let waived = Store::open(format!("{}&allow_fsync_off=true", server.store_url())).unwrap();
    waived.session_or_create(SESSION).unwrap().append(Event::default()).unwrap();
}

#[test]
fn prepared_statements_give_the_same_store_and_outlast_an_upgrade() {
    let server = Server::start();
    server.configure("log_statement = all");
    server.restart();
    let url = server.store_url();
    let store = Store::open(format!("{url}&prepare=true&pool_size=1")).unwrap();
    history::write(&store).unwrap();

    let plain = Store::open(&url).unwrap();
    let upgrade = Event::text("user", "Upgrade.").standing("rule");
    plain.session(history::KEPT).unwrap().append(upgrade).unwrap();
    store.session(history::KEPT).unwrap().append(Event::text("user", "After.")).unwrap();
    assert_eq!(describe(&store), describe(&plain));
    assert!(server.log().contains("execute s"), "no statement had a name");
}

/// The pooler has one connection so far, and a verification's snapshot holds it while `call` runs.
fn on_a_second_connection<T>(pooler: &Pooler, call: impl Fn() -> T) -> T {
    let mut outcome = None;
    Store::open(&pooler.url).unwrap().verify(|_| _ = outcome.get_or_insert_with(&call)).unwrap();
    outcome.unwrap()
}

#[test]
fn prepared_statements_are_refused_once_a_pooler_changes_the_connection() {
    let server = Server::start();
    let pooler = server.pooler(2);
    let store = Store::open(format!("{}?prepare=true", pooler.url)).unwrap();
    let session = store.session_or_create(SESSION).unwrap();

    let refusal = on_a_second_connection(&pooler, || session.append(Event::default())).unwrap_err();
    assert!(matches!(refusal, Error::Invalid { .. }), "{refusal}");
    assert_says(&refusal, "take prepare=true out");
    assert_eq!(
        Store::open(server.url()).unwrap().session(SESSION).unwrap().info().unwrap().last_seq.0,
        0
    );
}

#[test]
fn another_clients_statement_of_the_same_name_is_never_taken_for_the_stores() {
    let server = Server::start();
    let pooler = server.pooler(2);
    let store = Store::open(format!("{}?prepare=true&pool_size=1", pooler.url)).unwrap();
    let session = store.session_or_create(SESSION).unwrap();
    session.append(Event::default()).unwrap();
    // Taken for the store's own, these would say that it holds nothing.
    let namesakes = server.sql_through(
        &pooler.url,
        "SELECT format('PREPARE %I (%s) AS SELECT WHERE false;', name, \
         array_to_string(parameter_types, ', ')) FROM pg_prepared_statements",
    );
    assert!(namesakes.starts_with("PREPARE"));

    let outcome = on_a_second_connection(&pooler, || {
        server.sql_through(&pooler.url, &namesakes);
        session.append(Event::default())
    });
    assert_says(&outcome.unwrap_err(), "take prepare=true out");
}
