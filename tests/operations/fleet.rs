//! Two `longlog serve` processes on one PostgreSQL, with racing clients, while things fail.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use longlog::{
    Append, Error, Event, InvocationQuery, Json, Lease, Options, Read, Result, Session, Store,
};
use parking_lot::Mutex;

use crate::postgres_server::Server;

const CLIENTS: usize = 32;
const SESSIONS: usize = 4;
/// Appends that must be acknowledged before each fault, and after the last.
const APPENDS_BETWEEN_FAULTS: usize = 150;
/// Each session's invocation, which the clients keep taking from each other.
const JOB: &str = "job";

#[test]
fn acknowledged_events_survive_a_killed_server_and_a_crashed_database() {
    let database = Server::start();
    let fleet = Fleet::start(database.store_url());
    fleet.endure(&[&|| fleet.kill(0), &|| database.restart(), &|| fleet.kill(1)]);
}

#[test]
fn acknowledged_events_survive_the_promotion_of_a_synchronous_standby() {
    let primary = Server::start();
    let standby = primary.synchronous_standby();
    let fleet =
        Fleet::start(format!("postgres://longlog@{},{}/postgres", primary.host(), standby.host()));
    let fail_over = || {
        primary.crash();
        standby.promote();
    };
    fleet.endure(&[&|| fleet.kill(0), &fail_over]);
}

struct Process {
    child: Child,
    url: String,
}

impl Process {
    fn serve(store: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_longlog"));
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--store", store])
            .env_remove("RESUMABILITY");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line =
            BufReader::new(child.stdout.take().unwrap()).lines().next().expect("it did not start");
        Self { child, url: line.unwrap().replace("listening on ", "") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

struct Fleet {
    store: String,
    servers: [Mutex<Process>; 2],
    /// Each acknowledged event's id, by session and position.
    acknowledged: Mutex<BTreeMap<(usize, u64), String>>,
    /// The client that was granted each epoch, by session.
    owners: Mutex<BTreeMap<(usize, u64), usize>>,
    failed_calls: AtomicUsize,
    lost_claims: AtomicUsize,
    is_over: AtomicBool,
}

fn session(store: &Store, index: usize) -> Session {
    store.attach(("shop", "ada", index.to_string()), None)
}

impl Fleet {
    fn start(store: String) -> Self {
        let servers = [(); 2].map(|()| Mutex::new(Process::serve(&store)));
        let direct = Store::open(&store).unwrap();
        for index in 0..SESSIONS {
            direct.session_or_create(session(&direct, index).key()).unwrap().begin(JOB).unwrap();
        }
        let (acknowledged, owners, failed_calls, lost_claims, is_over) = Default::default();
        Self { store, servers, acknowledged, owners, failed_calls, lost_claims, is_over }
    }

    /// Sends a server SIGKILL amid its calls, and puts another in its place.
    fn kill(&self, server: usize) {
        let replacement = Process::serve(&self.store);
        *self.servers[server].lock() = replacement;
    }

    fn endure(&self, faults: &[&dyn Fn()]) {
        struct EndOnDrop<'a>(&'a AtomicBool);
        impl Drop for EndOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        thread::scope(|scope| {
            let _end = EndOnDrop(&self.is_over);
            let client = |number| {
                scope.spawn(move || {
                    Client { fleet: self, number, server: number % 2, stores: HashMap::new() }.run()
                })
            };
            let clients = Vec::from_iter((0..CLIENTS).map(client));
            let let_them_work = || {
                let goal = self.acknowledged.lock().len() + APPENDS_BETWEEN_FAULTS;
                while self.acknowledged.lock().len() < goal {
                    assert!(
                        !clients.iter().any(|client| client.is_finished()),
                        "a client has failed"
                    );
                    thread::sleep(Duration::from_millis(10));
                }
            };
            let_them_work();
            for fault in faults {
                fault();
                let_them_work();
            }
        });
        self.audit();
    }

    fn audit(&self) {
        let (store, owners) = (Store::open(&self.store).unwrap(), self.owners.lock());
        let mut stored = BTreeMap::new();
        for index in 0..SESSIONS {
            let mut newest_epoch = 0;
            for (event, position) in
                session(&store, index).events(Read::all()).map(Result::unwrap).zip(1..)
            {
                assert_eq!(event.seq.0, position);
                stored.insert((index, position), event.id.clone());
                if let Some((_, Some(epoch))) =
                    event.state_delta.iter().find(|(key, _)| *key == "epoch")
                {
                    let epoch: u64 = epoch.decode().unwrap();
                    assert!(
                        epoch >= newest_epoch,
                        "{} was written by an owner that had been replaced",
                        event.id
                    );
                    newest_epoch = epoch;
                }
            }
        }
        // Every append was repeated until it had an answer, so the two must agree both ways.
        assert_eq!(stored, *self.acknowledged.lock());
        assert_eq!(store.verify(|_| {}).unwrap().problems, []);

        let (failed, lost) = (self.failed_calls.load(SeqCst), self.lost_claims.load(SeqCst));
        println!(
            "{} events, {} claims won, {lost} lost, {failed} calls failed",
            stored.len(),
            owners.len()
        );
        assert!(
            failed > 0 && lost > 0 && owners.len() > SESSIONS,
            "nothing raced, or nothing failed"
        );
    }
}

struct Client<'a> {
    fleet: &'a Fleet,
    number: usize,
    server: usize,
    stores: HashMap<String, Store>,
}

impl Client<'_> {
    fn run(mut self) {
        for turn in (self.number..).take_while(|_| !self.fleet.is_over.load(SeqCst)) {
            let (index, id) = (turn % SESSIONS, format!("{}-{turn}", self.number));
            let lease = if turn % 3 == 0 { self.claim(index) } else { None };
            let event = Event::text("agent", "Working.")
                .id(&id)
                .set("app:last", Json::encode(&id).unwrap());
            let append = match &lease {
                Some(lease) => Append::under(lease)
                    .event(event.set("epoch", Json::encode(&lease.epoch.0).unwrap())),
                None => event.into(),
            };
            match self.persist(|store| session(store, index).append(append.clone())) {
                Err(Error::Fenced { .. }) if lease.is_some() => {}
                appended => {
                    let position = (index, appended.unwrap().positions[0].seq.0);
                    assert_eq!(
                        self.fleet.acknowledged.lock().insert(position, id),
                        None,
                        "{position:?} was given twice"
                    );
                }
            }
        }
    }

    fn claim(&mut self, index: usize) -> Option<Lease> {
        let claimed = self.persist(|store| {
            let session = session(store, index);
            let page =
                store.invocation_page(&InvocationQuery::unfinished().session(session.key()))?;
            session.take_over(JOB, page.invocations[0].epoch)
        });
        if let Err(Error::Fenced { .. }) = claimed {
            self.fleet.lost_claims.fetch_add(1, SeqCst);
            return None;
        }
        let (lease, _) = claimed.unwrap();
        let rival = self.fleet.owners.lock().insert((index, lease.epoch.0), self.number);
        assert_eq!(rival, None, "epoch {} was granted twice", lease.epoch);
        Some(lease)
    }

    /// Repeats a call until it has an answer, changing servers as a load balancer would.
    fn persist<T>(&mut self, call: impl Fn(&Store) -> Result<T>) -> Result<T> {
        // Bounded only so that a broken test ends.
        for _ in 0..2000 {
            match self.store().and_then(&call) {
                Err(Error::Unavailable { .. } | Error::OutcomeUnknown { .. }) => {}
                answer => return answer,
            }
            self.fleet.failed_calls.fetch_add(1, SeqCst);
            self.server = 1 - self.server;
        }
        panic!("the fleet never recovered");
    }

    fn store(&mut self) -> Result<&Store> {
        let url = self.fleet.servers[self.server].lock().url.clone();
        if !self.stores.contains_key(&url) {
            let mut options = Options::default();
            options.retry_for = Duration::from_millis(100);
            self.stores.insert(url.clone(), Store::open_with(&url, options)?);
        }
        Ok(&self.stores[&url])
    }
}
