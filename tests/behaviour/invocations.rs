//! Checkpoints, leases and resuming.

use longlog::{
    Append, Checkpoint, Epoch, Error, InvocationQuery, Result, Seq, Session, Status, Step, Store,
};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_resumer_learns_what_finished_and_what_is_unknown,
    a_reused_call_id_gets_a_new_idempotency_key,
    only_a_checkpoint_begins_an_invocation,
    a_lease_runs_from_the_last_write_under_it,
    an_owner_is_refused_for_good_once_it_is_taken_over,
    an_ended_invocation_is_not_resumed,
    an_append_with_checkpoints_can_be_retried,
    equal_checkpoints_beside_one_event_all_count,
    a_refused_event_takes_its_checkpoint_with_it,
    with_resumability_off_nothing_is_checkpointed,
];

fn unfinished(store: &Store) -> Result<Vec<Status>> {
    store.invocations(InvocationQuery::unfinished()).map(|found| Ok(found?.status)).collect()
}

fn status(session: &Session) -> Result<Status> {
    Ok(session.replay("run")?.invocation.status)
}

fn started(call: &str) -> Step {
    Step::CallStarted { call: call.into(), tool: "charge".into(), arguments: json("[5]") }
}

fn finished(call: &str) -> Step {
    Step::CallFinished { call: call.into(), result: "paid".into() }
}

fn saved(state: i32) -> Step {
    Step::AgentSaved { agent: "clerk".into(), state: state.into() }
}

fn a_resumer_learns_what_finished_and_what_is_unknown(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let lease = session.begin("run")?;
    let under = || Append::under(&lease);
    session.append(under().event(say("call 0").call("c0")).step(started("c0")).step(saved(1)))?;
    let greeted = Step::AgentFinished { agent: "greeter".into() };
    session
        .append(under().event(say("result 0").result("c0")).step(finished("c0")).step(greeted))?;
    session.append(under().event(say("call 1").call("c1")).step(started("c1")).step(saved(2)))?;
    let key = session.replay("run")?.pending_calls.remove(0).idempotency_key;
    compact(&session, 0)?;

    let store = site.reopen(store)?;
    let seen = if site.hosts_owners() { Status::Interrupted } else { Status::Running };
    assert_eq!(unfinished(&store)?, [seen]);
    site.clock.advance(LEASE);
    let session = store.session(KEY)?;
    let (lease, replay) = session.resume("run")?;
    assert_eq!((lease.epoch, seqs(&replay.events)), (Epoch(2), vec![1, 2, 3]));
    assert_eq!(
        (replay.agents, replay.finished_agents),
        (state(r#"{"clerk":2}"#), ["greeter".into()].into())
    );
    let [done] = &replay.completed_calls[..] else { panic!("{:?}", replay.completed_calls) };
    assert_eq!((&*done.id, &*done.tool, &done.result), ("c0", "charge", &"paid".into()));
    let [unknown] = &replay.pending_calls[..] else { panic!("{:?}", replay.pending_calls) };
    assert_eq!(
        (&*unknown.id, &unknown.arguments, &unknown.idempotency_key),
        ("c1", &json("[5]"), &key)
    );

    session.append(Append::under(&lease).event(say("trying again")).step(started("c1")))?;
    assert_eq!(session.replay("run")?.pending_calls, replay.pending_calls);
    Ok(())
}

fn a_reused_call_id_gets_a_new_idempotency_key(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let (one, other) = (session.begin("one")?, session.begin("other")?);
    let key_of = |lease: &longlog::Lease| {
        session.append(Append::under(lease).step(started("c")))?;
        let key = session.replay(&lease.invocation)?.pending_calls.remove(0).idempotency_key;
        session.append(Append::under(lease).step(finished("c"))).map(|_| key)
    };
    let mut keys =
        std::collections::BTreeSet::from([key_of(&one)?, key_of(&one)?, key_of(&other)?]);
    session.append(say("the position moves"))?;
    keys.insert(key_of(&one)?);
    assert_eq!(keys.len(), 4);
    Ok(())
}

fn only_a_checkpoint_begins_an_invocation(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(say("e").invocation("run"))?;
    assert_refused!(session.resume("run"), Error::InvocationNotFound { .. });
    assert_refused!(
        session.append(Checkpoint::new("run", saved(1))),
        Error::InvocationNotFound { .. }
    );
    assert_eq!(unfinished(&store)?, []);

    session.begin("run")?;
    assert_refused!(session.begin("run"), Error::InvocationStatus { status: Status::Running, .. });
    assert_refused!(session.append(Checkpoint::new("run", saved(1))), Error::Invalid { .. });
    assert_eq!(seqs(&session.replay("run")?.events), [1]);
    Ok(())
}

fn a_lease_runs_from_the_last_write_under_it(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let lease = session.begin("run")?;
    for append in [Append::under(&lease).event(say("e")), Append::under(&lease)] {
        site.clock.advance(LEASE - SECOND);
        assert_refused!(
            session.resume("run"),
            Error::InvocationStatus { status: Status::Running, .. }
        );
        session.append(append)?;
    }
    site.clock.advance(LEASE - SECOND);
    assert_eq!(status(&session)?, Status::Running);
    site.clock.advance(SECOND);
    assert_eq!(status(&session)?, Status::Interrupted);

    session.renew(&lease)?;
    assert_eq!(status(&session)?, Status::Running, "nobody claimed it meanwhile");
    session.release(&lease)?;
    assert_eq!(status(&session)?, Status::Interrupted);
    Ok(())
}

fn an_owner_is_refused_for_good_once_it_is_taken_over(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let old = session.begin("run")?;
    let (new, _) = store.session(KEY)?.take_over("run", old.epoch)?;

    let reloaded = store.session(KEY)?;
    let fenced = Some(Error::Fenced { id: "run".into(), current: new.epoch });
    assert_eq!(reloaded.append(Append::under(&old).event(say("e")).expect(Seq(0))).err(), fenced);
    assert_eq!(reloaded.append(Append::under(&old).step(Step::Completed)).err(), fenced);
    assert_eq!(reloaded.append(Append::under(&old)).err(), fenced);
    assert_eq!(reloaded.append(say("e").invocation("run")).err(), fenced);
    assert_eq!(reloaded.renew(&old).err(), fenced);
    assert_eq!(reloaded.release(&old).err(), fenced);
    assert_eq!(reloaded.take_over("run", old.epoch).err(), fenced);

    session.append(Append::under(&new).event(say("e")))?;
    site.clock.advance(LEASE);
    assert_eq!(reloaded.append(Append::under(&old).event(say("later"))).err(), fenced);
    Ok(())
}

fn an_ended_invocation_is_not_resumed(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let failure = Step::Failed { reason: "broken".into() };
    for (end, status) in [(Step::Completed, Status::Completed), (failure, Status::Failed)] {
        let lease = session.begin(&status.to_string())?;
        for _ in 0..2 {
            session.append(Append::under(&lease).step(end.clone()))?;
        }
        let (id, epoch) = (lease.invocation.clone(), lease.epoch);
        let refusal = Some(Error::InvocationStatus { id, status, epoch });
        assert_eq!(session.resume(&lease.invocation).err(), refusal);
        assert_eq!(session.abandon(&lease.invocation).err(), refusal);
        assert_eq!(session.append(Append::under(&lease).step(saved(1))).err(), refusal);
    }
    assert_eq!(unfinished(&store)?, []);
    Ok(())
}

fn an_append_with_checkpoints_can_be_retried(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let mut whole =
        Append::from(Checkpoint::new("run", Step::Began)).event(say("e").invocation("run"));
    for step in [started("c"), finished("c"), Step::Completed] {
        whole = whole.checkpoint(Checkpoint::new("run", step));
    }
    let (first, again) = (session.append(whole.clone())?, session.append(whole)?);
    assert_eq!(
        (first.lease.map(|lease| lease.epoch), again.lease.map(|lease| lease.epoch)),
        (Some(Epoch(1)), Some(Epoch(1)))
    );
    assert_eq!(records(&store, "checkpoints")?, 4);
    Ok(())
}

fn equal_checkpoints_beside_one_event_all_count(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let append = Append::under(&session.begin("run")?).event(say("e"));
    let append = append.step(saved(1)).step(saved(2)).step(saved(1));
    for _ in 0..2 {
        session.append(append.clone())?;
        assert_eq!(session.replay("run")?.agents, state(r#"{"clerk":1}"#));
        assert_eq!(records(&store, "checkpoints")?, 4);
    }
    Ok(())
}

fn a_refused_event_takes_its_checkpoint_with_it(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let lease = session.begin("run")?;
    session.append(say("taken"))?;
    let refused = session.append(Append::under(&lease).step(saved(2)).event(say("taken")));
    assert_refused!(refused, Error::IdReused { .. });
    assert_eq!(session.replay("run")?.agents, state("{}"));
    Ok(())
}

fn with_resumability_off_nothing_is_checkpointed(mut site: Site) -> Result<()> {
    site.options.resumability = false;
    let (store, session) = start(&site)?;
    let lease = session.begin("run")?;
    session.append(Append::under(&lease).event(say("e")).step(saved(1)))?;
    session.renew(&lease)?;
    assert_eq!((records(&store, "checkpoints")?, unfinished(&store)?), (0, vec![]));
    assert_refused!(session.resume("run"), Error::ResumabilityOff);
    assert_eq!((compact(&session, 0)?, stored(&session)?), (vec![(1, 1)], vec![]));
    Ok(())
}
