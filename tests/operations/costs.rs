//! What one appended event costs PostgreSQL, for the sizing in `docs/production.md`.

use std::fs;

use longlog::{Event, Json, Store};

use crate::postgres_server::Server;
use crate::sharing::race;

const WRITERS: usize = 8;
const SESSIONS_PER_WRITER: usize = 50;
const EVENTS_PER_SESSION: usize = 100;
const EVENTS_PER_INVOCATION: usize = 4;
const PAYLOAD_BYTES: usize = 1000;
const MICROS_PER_TICK: f64 = 10_000.0;

#[test]
#[ignore = "a measurement; run it with --nocapture"]
fn per_event() {
    let server = Server::start();
    let store = Store::open(server.url()).unwrap();
    let number = |query: &str| server.sql(query).parse::<f64>().unwrap();
    let totals = || {
        [
            ("database processor time, µs", database_ticks(&server) * MICROS_PER_TICK),
            ("this process's processor time, µs", ticks("self") * MICROS_PER_TICK),
            ("write-ahead log, bytes", number("SELECT pg_current_wal_lsn() - '0/0'")),
            ("table and index, bytes", number("SELECT pg_total_relation_size('longlog_records')")),
        ]
    };

    let before = totals();
    race(WRITERS, |writer| {
        let open = |index: usize| {
            store.session_or_create(("shop", writer.to_string(), index.to_string())).unwrap()
        };
        let sessions = Vec::from_iter((0..SESSIONS_PER_WRITER).map(open));
        for turn in 0..EVENTS_PER_SESSION {
            for session in &sessions {
                let payload = Vec::from_iter((0..PAYLOAD_BYTES).map(|_| fastrand::u8(..)));
                let event = Event::new("application/octet-stream", payload).author("agent");
                let event = event.invocation(format!("run-{}", turn / EVENTS_PER_INVOCATION));
                session.append(event.set("turn", Json::encode(&turn).unwrap())).unwrap();
            }
        }
    });
    let events = (WRITERS * SESSIONS_PER_WRITER * EVENTS_PER_SESSION) as f64;
    for ((name, before), (_, after)) in before.into_iter().zip(totals()) {
        println!("{name}: {:.0}", (after - before) / events);
    }
    for kind in store.stats(0).unwrap().records {
        println!("keys and values of {}, bytes: {:.0}", kind.kind, kind.bytes as f64 / events);
    }
}

/// Of the postmaster, and of its children both living and ended.
fn database_ticks(server: &Server) -> f64 {
    let postmaster = server.sql("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)");
    let children = server.sql("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()");
    children.lines().chain([postmaster.as_str()]).map(ticks).sum()
}

/// A Linux process's user and system time, with that of the children that it has waited for.
fn ticks(process: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    fields.skip(11).take(4).map(|ticks| ticks.parse::<f64>().unwrap()).sum()
}
