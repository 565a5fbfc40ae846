//! What the rules cost by themselves: the hot paths on a `memory:` store, where no disk is waited for.

#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark exports nothing, and may panic")]

#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "compare/workload.rs"]
mod workload;

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use longlog::{Append, CompactionPolicy, ExtractiveSummarizer, Read, Session, Step, Store};
use workload::Pool;

fn session() -> Session {
    Store::open("memory:").unwrap().session_or_create(("bench", "user", "session")).unwrap()
}

fn writes(criterion: &mut Criterion) {
    let pool = Pool::new();
    let mut events = pool.events(1);
    let mut batch = |size| events.by_ref().take(size).collect::<Vec<_>>();

    criterion.bench_function("append one event", |bencher| {
        let session = session();
        bencher.iter_batched(
            || batch(1),
            |events| session.append(events).unwrap(),
            BatchSize::SmallInput,
        );
    });
    criterion.bench_function("append eight turns and compact", |bencher| {
        let session = session();
        let cycle = |events| {
            (session.append(events).unwrap(), session.compact(&ExtractiveSummarizer).unwrap())
        };
        bencher.iter_batched(|| batch(32), cycle, BatchSize::SmallInput);
    });
}

fn reads(criterion: &mut Criterion) {
    let (session, pool) = (session(), Pool::new());
    let mut events = pool.events(1);
    for _ in 0..32 {
        session.append(events.by_ref().take(32).collect::<Vec<_>>()).unwrap();
        session.compact(&ExtractiveSummarizer).unwrap();
    }
    let turn = events.take(4).map(|event| event.invocation("run"));
    let run = turn.fold(Append::under(&session.begin("run").unwrap()), Append::event);
    session.append(run.step(Step::Paused { reason: "approval".to_owned() })).unwrap();

    let policy = CompactionPolicy::default();
    criterion.bench_function("context", |bencher| bencher.iter(|| session.context().unwrap()));
    criterion.bench_function("state", |bencher| bencher.iter(|| session.state().unwrap()));
    criterion.bench_function("tail of 20", |bencher| {
        bencher.iter(|| session.read(&Read::tail(20)).unwrap())
    });
    criterion.bench_function("replay an invocation", |bencher| {
        bencher.iter(|| session.replay("run").unwrap())
    });
    criterion.bench_function("find no compaction due", |bencher| {
        bencher.iter(|| session.plan_compaction(&policy).unwrap())
    });
}

criterion_group!(benches, writes, reads);
criterion_main!(benches);
