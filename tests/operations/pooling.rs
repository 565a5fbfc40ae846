//! Behind PgBouncer in transaction mode, where each transaction may get another connection.

use longlog::{Error, Event, Read, SessionQuery, Store};

use crate::history::{self, describe};
use crate::postgres_server::Server;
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

fn routines(server: &Server) -> Vec<String> {
    let names = server.sql("SELECT oid::regprocedure FROM pg_proc WHERE proname LIKE 'longlog%'");
    names.lines().map(str::to_owned).collect()
}

#[test]
fn plans_are_kept_by_default_also_when_a_pooler_changes_the_connection() {
    let server = Server::start();
    server.configure("log_statement = all");
    server.restart();
    let pooler = server.pooler(2);
    let session = Store::open(&pooler.url).unwrap().session_or_create(SESSION).unwrap();
    let logged = server.log().len();

    // The pooler has one connection so far, and a verification's snapshot holds that.
    let mut appended = None;
    let append = || session.append(Event::default());
    Store::open(&pooler.url).unwrap().verify(|_| _ = appended.get_or_insert_with(append)).unwrap();
    assert_eq!(appended.unwrap().unwrap().last_seq.0, 1);
    let log = &server.log()[logged..];
    assert!(log.contains("SELECT * FROM longlog_") && !log.contains("unnest"), "{log}");
}

#[test]
fn a_store_works_without_its_functions_and_only_a_writer_makes_them_again() {
    let server = Server::start();
    let store = Store::open(format!("{}?prepare=true", server.url())).unwrap();
    history::write(&store).unwrap();
    let (before, made) = (describe(&store), routines(&server));
    server.sql(&format!("DROP FUNCTION {}", made.join(", ")));
    assert!(matches!(store.session(history::KEPT), Err(Error::Unavailable { .. })));
    assert_eq!(describe(&store), before);
    store.session_or_create(SESSION).unwrap().append(Event::default()).unwrap();

    let later = Store::open(server.url()).unwrap();
    let session = later.session(SESSION).unwrap();
    assert_eq!(routines(&server).len(), 0);
    session.append(Event::default()).unwrap();
    assert_eq!(routines(&server).len(), made.len());
}
