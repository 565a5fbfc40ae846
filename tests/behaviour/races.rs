//! Threads that race. Each assertion holds under any interleaving.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use longlog::{Append, Epoch, Error, NewSession, Read, Result, Seq, Session, Step};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    of_two_writers_at_one_position_one_wins,
    of_many_claimants_one_wins,
    of_many_makers_of_a_session_one_wins,
    sessions_set_shared_keys_at_once,
    writers_compactors_and_resumers_leave_one_consistent_history,
];

/// One session, as two processes would have it.
fn rivals(site: &Site) -> Result<[Session; 2]> {
    let (store, session) = start(site)?;
    Ok([session, site.rival(&store)?.session(KEY)?])
}

/// Runs a job on some threads that start together, and returns what each gave.
fn race<T: Send>(threads: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, job) = (&Barrier::new(threads), &job);
    std::thread::scope(|scope| {
        let run = |index| {
            scope.spawn(move || {
                start.wait();
                job(index)
            })
        };
        let running = Vec::from_iter((0..threads).map(run));
        running.into_iter().map(|thread| thread.join().expect("a racer panicked")).collect()
    })
}

#[track_caller]
fn assert_one_wins<T>(results: Vec<Result<T>>, is_loss: impl Fn(&Error) -> bool) {
    let errors = Vec::from_iter(results.iter().filter_map(|result| result.as_ref().err()));
    assert!(errors.len() + 1 == results.len() && errors.iter().copied().all(is_loss), "{errors:?}");
}

fn of_two_writers_at_one_position_one_wins(site: Site) -> Result<()> {
    let sessions = rivals(&site)?;
    for seq in 0..20 {
        let append =
            |who| Append::from(say(&format!("{who}-{seq}")).invocation("run")).expect(Seq(seq));
        let conflict = Error::Conflict { expected: Seq(seq), actual: Seq(seq + 1) };
        assert_one_wins(race(2, |who| sessions[who].append(append(who))), |error| {
            *error == conflict
        });
    }
    Ok(())
}

fn of_many_claimants_one_wins(site: Site) -> Result<()> {
    let sessions = rivals(&site)?;
    sessions[0].begin("run")?;
    for _ in 0..5 {
        site.clock.advance(LEASE);
        let claims = race(4, |who| sessions[who % 2].resume("run"));
        assert_one_wins(claims, |error| matches!(error, Error::InvocationStatus { .. }));
    }
    assert_eq!(sessions[0].replay("run")?.invocation.epoch, Epoch(6));
    Ok(())
}

fn of_many_makers_of_a_session_one_wins(site: Site) -> Result<()> {
    let (store, parent) = start(&site)?;
    let rival = site.rival(&store)?;
    let made = race(6, |who| match who % 2 {
        0 => rival.create_session(("shop", "ann", "new"), NewSession::default()),
        _ => parent.fork("new", None),
    });
    assert_one_wins(made, |error| matches!(error, Error::SessionExists { .. }));
    assert_eq!((store.stats(0)?.sessions, records(&store, "unpublished sessions")?), (2, 0));
    Ok(())
}

fn sessions_set_shared_keys_at_once(site: Site) -> Result<()> {
    let store = site.open()?;
    let results = race(32, |who| {
        let session = store.session_or_create(("shop", "ann", who.to_string()))?;
        session.append(say("e").set(format!("app:{who}"), who).set("app:all", who)).map(drop)
    });
    results.into_iter().collect::<Result<()>>()?;
    assert_eq!(store.shared_state("shop", None)?.len(), 33);
    Ok(())
}

const ROUNDS: u64 = 25;

fn writers_compactors_and_resumers_leave_one_consistent_history(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let sessions = [session.clone(), site.rival(&store)?.session(KEY)?];
    session.begin("contested")?;
    let working = AtomicUsize::new(5);
    let acknowledged = race(7, |who| {
        let session = &sessions[who % 2];
        if who >= 5 {
            while working.load(Ordering::SeqCst) > 0 {
                compact_and_look(session)?;
            }
            return Ok(Vec::new());
        }
        let positions = if who < 3 { write(session, who) } else { contest(session, who) };
        working.fetch_sub(1, Ordering::SeqCst);
        positions
    });
    let acknowledged = acknowledged.into_iter().collect::<Result<Vec<_>>>()?;
    compact_and_look(&session)?;

    // No write of an old owner lies after its successor's claim, and none was pruned.
    let replay = session.replay("contested")?;
    assert!(replay.events.is_sorted_by_key(|event| event.timestamp), "epochs went back");
    let mut contested = acknowledged[3..5].concat();
    contested.sort();
    assert_eq!(
        (seqs(&replay.events), replay.completed_calls.len()),
        (contested.clone(), contested.len())
    );

    let (mut all, end) = (acknowledged.concat(), session.info()?.last_seq);
    all.sort();
    assert_eq!(all, Vec::from_iter(1..=end.0), "each position was acknowledged exactly once");
    let expected = state(&format!(r#"{{"0":{ROUNDS},"1":{ROUNDS},"2":{ROUNDS}}}"#));
    assert_eq!([session.state()?, session.state_at(end)?], [expected.clone(), expected]);
    assert!(events(&session, Read::all())?.len() < all.len());
    let report = store.verify(|_| {})?;
    assert!(report.is_sound(), "{report:?}");
    Ok(())
}

/// Appends calls and their results apart, and sends each twice.
fn write(session: &Session, who: usize) -> Result<Vec<u64>> {
    let mut positions = Vec::new();
    for round in 1..=ROUNDS {
        let id = format!("{who}-{round}");
        let result = say(&format!("{id} done")).result(&id).set(who.to_string(), round);
        for event in [say(&id).call(&id), result] {
            let seq = session.append(event.clone())?.positions[0].seq;
            assert_eq!(session.append(event)?.positions[0].seq, seq);
            positions.push(seq.0);
        }
    }
    Ok(positions)
}

/// Takes the invocation from whoever has it, and writes events stamped with the epoch.
fn contest(session: &Session, who: usize) -> Result<Vec<u64>> {
    let mut positions = Vec::new();
    for round in 0..ROUNDS {
        let epoch = session.replay("contested")?.invocation.epoch;
        let worked = session.take_over("contested", epoch).and_then(|(lease, _)| {
            for call in (0..2).map(|step| format!("{who}-{round}-{step}")) {
                let event = say(&call).timestamp(lease.epoch.0 as f64);
                let step = Step::CallFinished { call, result: json("null") };
                positions.push(
                    session.append(Append::under(&lease).event(event).step(step))?.last_seq.0,
                );
            }
            Ok(())
        });
        if !matches!(worked, Err(Error::Fenced { .. })) {
            worked?;
        }
    }
    Ok(positions)
}

/// Checks that in one context each event is raw, or under a summary that was given it.
fn compact_and_look(session: &Session) -> Result<()> {
    let mut policy = retaining(3);
    policy.max_summaries = usize::MAX;
    session.compact_with(&policy, &listing)?;

    let context = session.context_keeping(0)?;
    let mut accounted: Vec<u64> = Vec::new();
    for summary in &context.summaries {
        accounted.extend(json(&summary.text).decode::<Vec<u64>>()?);
    }
    accounted.extend(
        seqs(&context.events).into_iter().filter(|seq| *seq > context.session.covered_seq.0),
    );
    assert_eq!(accounted, Vec::from_iter(1..=context.session.last_seq.0));

    let mut calls = BTreeSet::new();
    for event in &context.events {
        assert!(
            event.results.iter().all(|result| calls.contains(&result.id)),
            "{} has no call",
            event.id
        );
        calls.extend(event.calls.iter().map(|call| &call.id));
    }
    Ok(())
}
